"""The charts and the report of a straight line, and of how two methods differ."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from closefit.display import number
from closefit.display.axes import Frame, linear
from closefit.display.document import Report
from closefit.display.names import distinct
from closefit.display.plot import Plot
from closefit.display.style import BLUE, DASHES, GREY, RED, Chart
from closefit.sources import ArraySource, Block, Source, choose, labels_in, with_labels
from closefit.types import Data, Floats
from ....sample import Sample, sample
from ..agreement import mean_and_limits, percent_differences
from .summary import summary

if TYPE_CHECKING:
    from ..result import StraightLine

_MOST_ELLIPSES = 150
_ELLIPSE_CORNERS = 29
_BAND_CORNERS = 60
_ELLIPSE_RADIUS = 2.448  # in two dimensions, 95% of normal errors are within √(-2 ln 0.05) SDs
_WIDE_RANGE = 3  # over positive values that span this factor, errors may grow with the values
_NO_ERRORS = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class LineCharts:
    """A line's charts, from a sample whose figures are |residual|, x, y, sx, sy and r."""

    line: "StraightLine"
    drawn: Sample

    @classmethod
    def of(cls, line: "StraightLine", columns: list[Floats], label: Data = None) -> Self:
        """The charts for x, y, sx, sy and r, of which the last three may be single numbers."""

        def figures(block: Block) -> Floats:
            x, y = block.values.T[:2]
            return np.column_stack([np.abs(y - line.predict(x)), block.values])

        table = np.column_stack(np.broadcast_arrays(*columns))
        return cls(line, sample(ArraySource(table), figures, label))

    def all(self) -> list[Chart]:
        charts = [self.fit()]
        if self._compares_methods:
            x, y = self._xy
            charts.append(self._agreement("Differences", y - x, self.line.limits_of_agreement))
            if 0 < _WIDE_RANGE * min(x.min(), y.min()) < x.max():
                percents = percent_differences(x, y)
                limits, unit = self.line.relative_limits, ", % of the mean"
                charts.append(self._agreement("Relative differences", percents, limits, unit))
        return [*charts, self.residuals()]

    def farthest(self) -> str:
        """A sentence that names the point with the largest residual."""
        (i,) = self.drawn.extremes(1)
        size, x = (number(figure, 3) for figure in self.drawn.figures[i, :2])
        first, second = self._names
        where = f"{self.drawn.names[i]} at {first} = {x}"
        return f"The largest residual in {second} is {size}, for {where}."

    def fit(self) -> Chart:
        line = self.line
        x, y = self._xy
        first, second = self._names
        frame = Frame(linear(line.columns[0]), linear(line.response))
        note = "Band: two standard errors of the line"
        plot = Plot(f"{line.method.title()} line", frame, note, self.drawn.note)
        along = np.linspace(x.min(), x.max(), _BAND_CORNERS)
        fitted = line.predict(along)
        half_width = 2 * line.predict_error(along)
        plot.band(along, fitted - half_width, fitted + half_width)
        if self._compares_methods:
            plot.line(along, along, color=GREY, strokeDash=DASHES)
        plot.line(along, fitted, color=RED)
        self._add_ellipses(plot)
        plot.points(x, y, hover={"Row": self.drawn.names, first: x, second: y})
        if self._compares_methods:
            plot.notes.append("Dashed: the line of identity")
        return plot.chart()

    def residuals(self) -> Chart:
        """The residuals in y, in standard errors if those were stated."""
        line = self.line
        _, x, y, sx, sy, r = self.drawn.figures.T
        residuals = y - line.predict(x)
        errors = np.sqrt(sy**2 + (line.slope * sx) ** 2 - 2 * line.slope * r * sx * sy)
        quantity = f"Residual in {self._names[1]}"
        if errors.all():
            residuals = residuals / errors
            quantity = "Residual, in stated errors"
        return self._about_zero("Residuals", (line.columns[0], quantity), x, residuals).chart()

    @property
    def _xy(self) -> Floats:
        return self.drawn.figures.T[1:3]

    @property
    def _names(self) -> list[str]:
        return distinct([*self.line.columns, self.line.response])

    @property
    def _compares_methods(self) -> bool:
        """Whether x and y look like one quantity, measured twice."""
        x, y = self._xy
        overlap = abs(np.mean(y - x)) < np.ptp(x) / 2
        return self.line._compares_methods and bool(overlap)

    def _agreement(
        self, title: str, differences: Floats, limits: tuple[float, float] | None, unit: str = ""
    ) -> Chart:
        """Bland and Altman's plot."""
        first, second = self._names
        titles = "Mean of the two", f"{second} less {first}{unit}"
        plot = self._about_zero(title, titles, self._xy.mean(axis=0), differences, limits or ())
        if limits:
            levels = mean_and_limits(limits)
            plot.marks("rule", None, levels, color=RED, opacity=0.7)
            mean, lower, upper = (number(level, 3) for level in levels)
            plot.notes += [f"Mean {mean}", f"95% limits of agreement {lower} to {upper}"]
        return plot.chart()

    def _about_zero(
        self,
        title: str,
        titles: tuple[str, str],
        x: Floats,
        y: Floats,
        limits: tuple[float, ...] = (),
    ) -> Plot:
        """Points about a line at zero, with names for the two farthest from their mean."""
        names = self.drawn.names
        plot = Plot(title, Frame.around(titles, x, np.r_[y, limits, 0]), self.drawn.note)
        plot.points(x, y, hover={"Row": names, titles[0]: x, titles[1]: y})
        plot.dashed(y=0)
        farthest = np.argsort(-np.abs(y - y.mean()), kind="stable")[:2].tolist()
        plot.labels(x, y, {i: names[i] for i in farthest})
        return plot

    def _add_ellipses(self, plot: Plot) -> None:
        _, x, y, sx, sy, r = self.drawn.figures.T[..., None]
        if len(x) > _MOST_ELLIPSES or not (sx + sy).any():
            return
        turns = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS)
        across, up = _ELLIPSE_RADIUS * np.array([np.cos(turns), np.sin(turns)])
        sheared = r * across + np.sqrt(1 - r**2) * up
        plot.lines(x + sx * across, y + sy * sheared, color=BLUE, strokeWidth=0.8, opacity=0.6)
        plot.notes.append("Ellipses: 95% of each point's stated errors")


def line_report(line: "StraightLine", rows: Source | None) -> Report:
    if rows is None:
        return summary(line).report([])
    charts = _charts_of(line, rows)
    report = summary(line).report(charts.all())
    if line.method != "york":  # its reader came for the verdict, which the printout has last
        report.findings.insert(0, report.findings.pop())
    report.findings.append(charts.farthest())
    return report


def _charts_of(line: "StraightLine", rows: Source) -> LineCharts:
    """The charts of a table's points, with the stated errors if it has their columns."""
    errors = line.stated or _NO_ERRORS
    if any(isinstance(error, str) and error not in rows.columns for error in errors):
        errors = _NO_ERRORS
    wanted = [*line.columns, line.response, *errors]
    names = list(dict.fromkeys(each for each in wanted if isinstance(each, str)))

    label = rows.schema.row_name
    block = with_labels(choose(rows, names), label).gather()
    by_name = dict(zip(names, block.floats().T, strict=True))
    columns = [by_name[each] if isinstance(each, str) else np.array(each) for each in wanted]
    return LineCharts.of(line, columns, labels_in(block) if label else None)
