"""The report on principal components: how many, which equations, which rows are odd, and why."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from closefit.display import MOST_ROWS, Equations, Grid, Report, first_of, fixed, number, percent
from closefit.display.curves import CURVES_FROM, by_column
from closefit.display.style import Chart, abridged
from closefit.engine import Factor, Summarised
from closefit.errors import ClosefitError, counted, listing, option
from closefit.inference.monitor import Monitor
from closefit.sources import Block, Derived, Source, labels_in, with_labels
from closefit.types import Data, Floats
from ...monitoring.alarms import Alarms
from ...monitoring.diagnosis import Diagnosis
from ...monitoring.views.charts import distance_chart
from ...monitoring.watching import time_of
from ...relations.fit import relations
from ...relations.forms import BRACKETS, equation
from ...robust import inliers_among
from ...sample import Sample, rows_at
from ..fit import above_noise
from ..result import PCA
from . import summary
from .charts import ComponentCharts

_RELATIONS_UP_TO = 300
_ALPHA = 0.01


class ComponentReport:
    """Where all components were kept, rows are judged against those that stand out from noise."""

    def __init__(self, model: PCA, rows: Source | None, color: Data) -> None:
        if rows and model.dropped:  # the rows that the fit left out are not shown either
            rows = Derived(rows, lambda block: block.dense().complete())
        self.model, self.rows, self.color = model, rows, color
        has_all = model.k >= model.rank and model.route in ("scatter", "dual")
        self.kept = above_noise(model) if has_all and model.noise_limits is None else model
        has_second = model.dropped_components is not None and len(model.columns) > 1
        self.plot = ComponentCharts(model.first(2) if model.k < 2 and has_second else model)
        self.monitor = None  # where the rows do not vary, or were too few to judge any by
        with suppress(ClosefitError):
            self.monitor = self.kept._monitor(_ALPHA, model.inliers is None) if model.rank else None
        self.found = self._survey(rows) if rows else {}

    @property
    def _is_spectrum(self) -> bool:
        """Whether the columns are too many for arrows, and are drawn as curves."""
        return len(self.model.columns) > CURVES_FROM

    def _survey(self, rows: Source) -> dict[str, Any]:
        """All that the report needs of the rows, from one pass."""
        parts: dict[str, Callable[[Block], Any]] = {}
        if self.monitor:
            parts["odd"] = partial(Sample.of, figures_of=partial(_distances, self.monitor))
        if self.plot.model.k > 1:
            scores = partial(self.plot._figures, pair=[0, 1])
            parts["scores"] = partial(Sample.of, figures_of=scores)
        if len(rows.columns) <= _RELATIONS_UP_TO:
            fitted = inliers_among(rows, self.model.inliers)
            parts["factor"] = lambda b: Factor.of(b if fitted is None else b.take(fitted[b.index]))
        return with_labels(
            rows, rows.schema.row_name, *rows.schema.all_labels[:4], self.color
        ).fold(
            lambda block: {name: of(block) for name, of in parts.items()},
            lambda a, b: {name: a[name] + b[name] for name in a},
        )

    def report(self) -> Report:
        model, odd = self.model, self.found.get("odd")
        meanings = " ".join(self._meaning(j) for j in range(min(self.kept.k, 3)))
        findings: list[str | Equations] = [f"{self._count()} {meanings}"]
        charts, tables = self._charts(), [self._column_table()]
        if model.k:
            leading = model.first(min(model.k, 6))
            tables[:0] = [summary.variance_table(model), summary.component_table(leading)]
        if odd and self.monitor:
            charts.append(distance_chart(odd, self.monitor.t2_limit, self.monitor.q_limit))
            finding, table = _odd_rows(odd, model.columns)
            findings.append(finding + self._own_component(odd))
            tables += [table] if table.rows else []
            charts += self._misfits(odd)
        findings += self._relations()
        if in_order := self._in_order():
            findings[:0], charts[:0], tables[:0] = (
                in_order.findings,
                in_order.charts,
                in_order.tables,
            )
        findings += summary.treatment(model)
        if self.rows and self.rows.schema.labels:
            findings.append(f"Not analysed, as labels: {listing(self.rows.schema.labels)}.")
        findings += summary.remarks(model)
        return Report(summary.summary(model).headline, findings, charts, tables)

    def _charts(self) -> list[Chart]:
        model, charts = self.plot.model, [self.kept.plot.scree()]
        if drawn := self.found.get("scores"):
            groups = self._groups(drawn)
            kinds = [False] if self._is_spectrum else [False, True]
            charts += [self.plot._drawn(drawn, [0, 1], *groups, arrows) for arrows in kinds]
        if model.k > 1 and not self._is_spectrum:
            charts.append(model.plot.circle())
        if model.k:
            charts.append(model.plot.loadings(max(min(self.kept.k, 3), 2)))
        return charts

    def _in_order(self) -> Report | None:
        """Episodes, where the rows have a time, or follow each other closely in no groups."""
        if not (self.rows and self.monitor):
            return None
        (cells, name), drawn = time_of(self.rows, self.rows.columns), self.found.get("scores")
        if name is None:
            if not drawn or len(drawn.block) < 50 or self._is_spectrum or self._groups(drawn)[0]:
                return None
            first, second = (_serial_correlation(scores) for scores in drawn.figures[:, 1:].T)
            if min(first, second) < 0.5:  # a table may merely be sorted by size
                return None
            cells = name = self.rows.schema.row_name
        deque(alarms := Alarms(self.monitor, self.rows, cells, name), maxlen=0)
        return alarms.result()._report(None, None, None)

    def _own_component(self, odd: Sample) -> str:
        """A fitted row's T² is n times its share in the component that it most sways, at most."""
        shares = odd.figures[:, 1] / self.kept.n
        if self.model.inliers is not None or self.model.learned or odd.usable != self.kept.n:
            return ""
        if shares.max() < 0.4 or odd.figures[shares.argmax(), 0] <= 1:
            return ""
        name = odd.names()[shares.argmax()]
        return f" One component is largely {name} alone: correct it, or use {option('robust')}."

    def _misfits(self, odd: Sample) -> list[Chart]:
        """What the components leave of the oddest spectra, but for those that such a row made."""
        worst = odd.extremes(min(odd.beyond, 3))
        if not (self.rows and worst and self._is_spectrum):
            return []
        model, names, worst = self.kept, odd.names(), sorted(worst)
        block = rows_at(self.rows, odd.block.positions[worst])
        scores = model._scores(block)
        ordinary = np.where(np.abs(scores * model.whitening) < 4, scores, 0)
        left = block.floats() - model.mean - ordinary @ model.components * model.scale
        series = {abridged(names[i]): row for i, row in zip(worst, left, strict=True)}
        note = "The model here lacks any component on which the row is extreme"
        titles = "Measured less modelled", "Where odd rows differ"
        return [by_column(model.columns, series, *titles, note * bool((ordinary != scores).any()))]

    def _column_table(self) -> Grid:
        model, held = self.model, self.kept.cos2.sum(axis=0)
        spreads = np.sqrt(model.column_variances) * model.scale
        rows = [
            [name, number(model.mean[j]), number(spreads[j], 4), percent(held[j])]
            for j, name in enumerate(model.columns[:MOST_ROWS])
        ]
        header = ["", "mean", "std dev", f"explained by {counted(self.kept.k, 'PC')}"]
        return Grid(header, rows, first_of("Columns", len(rows), len(held)))

    def _count(self) -> str:
        kept, held = self.kept, f"with {percent(self.kept.explained.sum())} of the variance"
        if kept.noise_limits is None:
            return f"{counted(kept.k, 'component was', 'components were')} kept, {held}."
        return summary.standing_out(kept) + (f", {held}." if kept.k else ".")

    def _meaning(self, j: int) -> str:
        correlations, names = self.model.correlations[j], self.model.columns
        order = np.argsort(-np.abs(correlations), kind="stable")[:3]
        strong = [i for i in order if abs(correlations[i]) >= 0.6 * abs(correlations[order[0]])]
        columns = ", ".join(f"{names[i]} ({fixed(correlations[i], 2)})" for i in strong)
        return f"{self.model.names[j]} correlates most with {columns}."

    def _relations(self) -> list[str | Equations]:
        if self.rows is None or "factor" not in self.found:
            return []
        try:
            found = relations(Summarised(self.found["factor"], self.rows.schema))
        except ClosefitError:
            return ["No row is complete, so equations between the columns were not sought."]
        if not found:
            odd = self.found.get("odd")
            if odd and (odd.beyond > 2 * _ALPHA * odd.usable or odd.figures[:, 0].max() > 2):
                return ["No equation holds in all rows. `relations` searches without the outliers."]
            few = "There are too few rows to look for equations between the columns."
            return [few if found.too_few_rows else "No equation ties the columns together."]
        lead = f"{counted(len(found), 'equation ties', 'equations tie')} the columns together"
        lead += ". The tightest five:" if len(found) > 5 else ":"
        lines = [relation.simple or equation(relation) for relation in found[:5]]
        fitted = any(not (relation.simple or relation.exact) for relation in found[:5])
        return [lead, Equations(lines), *[BRACKETS] * fitted]

    def _groups(self, drawn: Sample) -> tuple[list[Any] | None, Data]:
        """The labels to colour by, and their name: as given, or the first with a few groups."""
        if self.color is not None:
            return labels_in(drawn.block, -1), self.color
        for j, name in enumerate(self.rows.schema.all_labels[:4] if self.rows else (), 1):
            if 1 < len(set(groups := labels_in(drawn.block, j))) <= min(8, len(groups) // 2):
                return groups, name
        return None, None


def _serial_correlation(values: Floats, lag: int = 5) -> float:
    """At a lag that replicates do not span."""
    centred = values - values.mean()
    return float(centred[lag:] @ centred[:-lag] / (centred @ centred or 1.0))


def _distances(monitor: Monitor, block: Block) -> Floats:
    """Each row's excess, T², Q and most blamed column."""
    found = Diagnosis.of(block, monitor)
    return np.column_stack([found.excess, found.t2, found.q, found.contributions.argmax(axis=1)])


def _odd_rows(drawn: Sample, columns: Sequence[str]) -> tuple[str, Grid]:
    """How many are odd, and a table of the oddest."""
    names, figures, expected = drawn.names(), drawn.figures, _ALPHA * drawn.usable
    rows = [
        [names[i], columns[int(figures[i, 3])], *(number(v, 4) for v in figures[i, 1:3])]
        for i in drawn.extremes(min(drawn.beyond, 30))
    ]
    caption = first_of("Odd rows", len(rows), drawn.beyond)
    table = Grid(["", "mostly because of", "T²", "Q"], rows, caption, words=2)
    if not rows:
        return f"No row is odd, at a false alarm rate of {_ALPHA:.0%}.", table
    worst = "; ".join(
        f"{name}, for {blamed}, at {number(figures[i, 0], 2)} times the limit"
        for (name, blamed, *_), i in zip(rows, drawn.extremes(3), strict=False)
    )
    return (
        f"{counted(drawn.beyond, 'row is', 'rows are')} odd, where chance would give "
        f"about {expected:,.{0 if expected > 10 else 1}f}. The oddest: {worst}."
    ), table
