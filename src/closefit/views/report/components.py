"""The report on principal components: how many, which equations, which rows are odd, and why."""

from contextlib import suppress
from functools import cached_property

import numpy as np

import closefit as cf
from closefit.errors import ClosefitError, counted, listing
from closefit.methods.pca.diagnosis import Monitor
from closefit.methods.pca.fit import above_noise
from closefit.sources import Block, Source
from closefit.sources.columns import match
from closefit.types import Data, Floats
from closefit.views.charts.others import distance_chart
from closefit.views.charts.sample import Sample, sample
from closefit.views.charts.style import Chart
from closefit.views.document import Equations, Grid
from closefit.views.numbers import fixed, number, percent
from closefit.views.summaries import pca as summary
from closefit.views.summaries.common import first_of
from closefit.views.summaries.relations import equation

_ALPHA = 0.01
_RELATIONS_UP_TO = 300


class ComponentReport:
    """Where all components were kept, rows are judged against those that stand out from noise."""

    def __init__(self, model: cf.PCA, rows: Source | None, color: Data) -> None:
        self.model, self.rows, self.color = model, rows, color
        self.kept = (
            above_noise(model)
            if model.k >= model.rank
            and not model.learned
            and model.route != "iterative"
            and model.noise_limits is None
            else model
        )
        self.monitor: Monitor | None = None
        with suppress(ClosefitError):  # too few rows to judge any
            self.monitor = Monitor(self.kept, _ALPHA, training=model.inliers is None)

    def findings(self) -> list[str | Equations]:
        """The plain sentences."""
        model, kept = self.model, self.kept
        held = f"{percent(kept.explained.sum())} of the variance"
        if kept.noise_limits is None:
            lead = f"{counted(kept.k, 'component was', 'components were')} kept, with {held}."
        else:
            lead = summary.standing_out(kept.k) + (f", with {held}." if kept.k else ".")
        meanings = " ".join(self._meaning(j) for j in range(min(kept.k, 2)))
        labels = self.rows.labels if self.rows else ()
        text = [f"Not analysed, as labels: {listing(labels)}."] if labels else []
        return [
            f"{lead} {meanings}",
            *self._relations(),
            *self._odd_rows(),
            *summary.treatment(model),
            *text,
            *summary.remarks(model),
        ]

    def charts(self) -> list[Chart]:
        """All that the model and the rows allow."""
        model, rows = self.model, self.rows
        if model.k < 2 and model.dropped_components is not None and len(model.columns) > 1:
            model = model.first(2)
        charts = [self.kept.plot.scree()]
        if model.k > 1 and rows:
            color = self._group_column(rows) if self.color is None else self.color
            charts += [model.plot.scores(rows, color), model.plot.biplot(rows, color)]
        charts += [model.plot.circle()] if model.k > 1 else []
        charts += [model.plot.loadings(max(min(self.kept.k, 3), 2))] if model.k else []
        if self._judged and self.monitor:
            charts.append(
                distance_chart(*self._judged, self.monitor.t2_limit, self.monitor.q_limit)
            )
        return charts

    def tables(self) -> list[Grid]:
        """Variances, components, columns and odd rows."""
        model = self.model
        spreads = np.sqrt(model.column_variances) * model.scale
        held = self.kept.cos2.sum(axis=0)
        rows = [
            [name, number(model.mean[j]), number(spreads[j], 4), percent(held[j])]
            for j, name in enumerate(model.columns[:40])
        ]
        tables = [
            Grid(
                ["", "mean", "std dev", f"held by {self.kept.k}"],
                rows,
                first_of("Columns", len(rows), len(held)),
            )
        ]
        if model.k:
            tables[:0] = [
                summary.variance_table(model),
                summary.component_table(model.first(min(model.k, 6))),
            ]
        if self._judged and self._judged[0].beyond:
            drawn, names = self._judged
            odd = [
                [names[i], self._blamed(i), *(number(v, 4) for v in drawn.figures[i, 1:3])]
                for i in drawn.extremes(min(drawn.beyond, 30))
            ]
            tables.append(
                Grid(
                    ["", "mostly because of", "T²", "Q"],
                    odd,
                    first_of("Odd rows", len(odd), drawn.beyond),
                    words=2,
                )
            )
        return tables

    def _meaning(self, j: int) -> str:
        correlations = self.model.correlations[j]
        order = np.argsort(-np.abs(correlations), kind="stable")[:3]
        strong = [i for i in order if abs(correlations[i]) >= 0.6 * abs(correlations[order[0]])]
        columns = ", ".join(
            f"{self.model.columns[i]} ({fixed(correlations[i], 2)})" for i in strong
        )
        return f"{self.model.names[j]} correlates most with {columns}."

    def _relations(self) -> list[str | Equations]:
        if self.rows is None or len(self.model.columns) > _RELATIONS_UP_TO:
            return []
        try:
            found = cf.relations(
                match(self.rows, self.model.columns),
                weights=self.model.inliers if self._same_rows else None,
            )
        except ClosefitError:
            return ["No row is complete, so equations between the columns were not sought."]
        if not found:
            few = "There are too few rows to look for equations between the columns."
            return [few if found.too_few_rows else "No equation ties the columns together."]
        lead = f"{counted(len(found), 'equation ties', 'equations tie')} the columns together"
        return [
            lead + (". The tightest five:" if len(found) > 5 else ":"),
            Equations([equation(r) for r in found[:5]]),
        ]

    @property
    def _same_rows(self) -> bool:
        inliers = self.model.inliers
        return (
            inliers is not None
            and self._judged is not None
            and len(inliers) == self._judged[0].rows
        )

    def _odd_rows(self) -> list[str]:
        if not self._judged:
            return []
        drawn, names = self._judged
        if not drawn.beyond:
            return [f"No row is odd, at a false alarm rate of {_ALPHA:.0%}."]
        worst = "; ".join(
            f"{names[i]}, for {self._blamed(i)}" for i in drawn.extremes(min(drawn.beyond, 3))
        )
        expected = _ALPHA * drawn.usable
        return [
            f"{counted(drawn.beyond, 'row is', 'rows are')} odd, where chance would give about "
            f"{expected:,.{0 if expected > 10 else 1}f}. The oddest: {worst}."
        ]

    def _blamed(self, i: int) -> str:
        assert self._judged
        return self.model.columns[int(self._judged[0].figures[i, 3])]

    @cached_property
    def _judged(self) -> tuple[Sample, list[str]] | None:
        """A sample of each row's excess, T², Q and most blamed column, and the rows' names."""
        monitor = self.monitor
        if self.rows is None or monitor is None or not self.model.rank:
            return None

        def figures(block: Block) -> Floats:
            found = monitor(block)
            return np.column_stack(
                [found.excess, found.t2, found.q, found.contributions.argmax(axis=1)]
            )

        drawn = sample(match(self.rows, self.model.columns), figures)
        return drawn, drawn.names(self.rows)

    def _group_column(self, rows: Source) -> str | None:
        """The first label that sorts the rows into a few groups."""
        if self._judged:
            drawn = self._judged[0]
            for name in rows.labels[:4]:
                if 1 < len(set(drawn.labels(rows, name))) <= min(8, len(drawn.positions) // 2):
                    return name
        return None
