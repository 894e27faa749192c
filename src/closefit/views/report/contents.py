"""What the report on each kind of result holds."""

from contextlib import suppress
from dataclasses import dataclass
from functools import singledispatch

import closefit as cf
from closefit.display.document import Equations, Grid
from closefit.display.numbers import number
from closefit.display.style import Chart
from closefit.errors import ClosefitError, counted, listing
from closefit.methods.robust import fitted_rows
from closefit.sources import Source, choose, match
from closefit.types import Data
from closefit.views.report.components import ComponentReport
from closefit.views.summaries import flat, regression, relations
from closefit.views.summaries.common import describe

_ZONE_ROWS = 10**6
"""A minimum zone holds its points in memory."""


@dataclass
class Contents:
    """Sentences and equations, charts, and tables."""

    findings: list[str | Equations]
    charts: list[Chart]
    tables: list[Grid]
    title: str = ""


def _from_summary(result: object, charts: list[Chart], *lead: str) -> Contents:
    """A result's printed summary, sorted into findings and tables."""
    parts = describe(result).parts
    findings = [*lead, *(part for part in parts if not isinstance(part, Grid))]
    return Contents(findings, charts, [part for part in parts if isinstance(part, Grid)])


@singledispatch
def contents(result: object, rows: Source | None, color: Data) -> Contents:
    """The contents for a result. Without the rows, it has no chart of them."""
    raise ClosefitError(f"there is no report on a {type(result).__name__}. Print it instead.")


@contents.register
def _(model: cf.PCA, rows: Source | None, color: Data) -> Contents:
    report = ComponentReport(model, rows, color)
    return Contents(report.findings(), report.charts(), report.tables())


@contents.register
def _(learner: cf.NeuralPCA, rows: Source | None, color: Data) -> Contents:
    model = learner.model()
    report = contents(model, rows, color)
    if len(learner.curve):
        report.charts.insert(0, learner.plot())
    report.title = describe(model).headline
    return report


@contents.register
def _(fit: cf.Flat, rows: Source | None, color: Data) -> Contents:
    rms = number(fit.rms, 4)
    lead = f"The points lie {rms} from the closest {fit.kind}, as a root mean square."
    if rows is None:
        return _from_summary(fit, [], lead)
    charts = [fit.plot(rows), fit.plot.distances(rows)] if fit.dim else [fit.plot(rows)]
    fitted = fitted_rows(rows, fit.inliers)
    zone = None
    if fit.dim and len(fit.columns) <= 3 and rows.count_rows(_ZONE_ROWS) < _ZONE_ROWS:
        with suppress(ClosefitError):  # other points than those fitted may be too few
            zone = cf.minimum_zone(match(fitted, fit.columns), fit.dim).width
    form = flat.form_sentences(fit, fit.peak_to_valley(fitted), zone)
    return _from_summary(fit, charts, lead, *form)


@contents.register
def _(found: cf.Relations, rows: Source | None, color: Data) -> Contents:
    count = counted(len(found), "independent equation") if found else "no equation"
    report = _from_summary(found, [found.plot()], f"The rows obey {count}.")
    table = [
        [r.target, listing(list(r.coefficients), 6), relations.verdict(r)] for r in found[:200]
    ]
    report.tables += [Grid(["solved for", "in terms of", "how well"], table, "Relations", words=3)]
    return report


@contents.register
def _(model: cf.Regression, rows: Source | None, color: Data) -> Contents:
    charts = [] if model.cv_rmse is None else [model.plot.validation()]
    if rows is not None and set(model.responses) <= set(rows.columns):
        charts += [
            model.plot.predicted(rows, response=i) for i, _ in enumerate(model.responses[:4])
        ]
    return _from_summary(model, charts, *regression.quality_sentences(model))


@contents.register
def _(line: cf.StraightLine, rows: Source | None, color: Data) -> Contents:
    if rows is None:
        return _from_summary(line, [])
    points = choose(rows, [*line.columns, line.response]).gather().floats()
    return _from_summary(line, [line.plot(*points.T)])
