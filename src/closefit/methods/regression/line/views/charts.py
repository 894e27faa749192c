"""Charts of a straight line, and of how two methods differ."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from closefit.display import number, style
from closefit.display.captions import point_captions
from closefit.display.style import RED, XY, Chart, axes, chart, dots, finished, rule, tips
from closefit.sources import ArraySource, Block
from closefit.types import Data, Floats
from ....sample import Sample, sample
from ..result import StraightLine

_MOST_ELLIPSES, _CORNERS = 150, 29
_ELLIPSE_RADIUS = 2.448
"""In two dimensions, 95% of errors are within so many standard errors."""


@dataclass(frozen=True)
class LineCharts:
    """Over a sample whose figures are a point's misfit, x, y, sx, sy and r."""

    line: StraightLine
    drawn: Sample

    @classmethod
    def of(cls, line: StraightLine, columns: list[Floats], label: Data = None) -> Self:
        """From x, y, sx, sy and r, of which the last three may be single numbers."""

        def figures(block: Block) -> Floats:
            x, y = block.values.T[:2]
            return np.column_stack([np.abs(y - line.predict(x)), block.values])

        table = np.column_stack(np.broadcast_arrays(*columns))
        return cls(line, sample(ArraySource(table), figures, label))

    def all(self) -> list[Chart]:
        charts, (x, y) = [self.fit()], self.drawn.figures.T[1:3]
        if self._compares:
            charts.append(self.differences())
            if 0 < 3 * min(x.min(), y.min()) < x.max():  # where errors may grow with the values
                charts.append(self.differences(relative=True))
        return [*charts, self.residuals()]

    def farthest(self) -> str:
        (i,) = self.drawn.extremes(1)
        size, x = (number(figure, 3) for figure in self.drawn.figures[i, :2])
        name, (first, second) = self.drawn.names()[i], self._names
        return f"The largest residual in {second} is {size}, for {name} at {first} = {x}."

    @property
    def _names(self) -> list[str]:
        return style.distinct([*self.line.columns, self.line.response])

    @property
    def _compares(self) -> bool:
        """Whether x and y look like one quantity, measured twice."""
        x, y = self.drawn.figures.T[1:3]
        return 0.5 < self.line.slope < 2 and bool(abs(np.mean(y - x)) < np.ptp(x) / 2)

    def fit(self) -> Chart:
        line, (x, y) = self.line, self.drawn.figures.T[1:3]
        along = np.linspace(x.min(), x.max(), 60)
        fitted, half = line.predict(along), 2 * line.predict_error(along)
        band = chart(x=along, y=fitted - half, top=fitted + half).mark_area(color=RED, opacity=0.15)
        ellipses = self._ellipses()
        layers = [
            band.encode(**axes(line.columns[0], line.response), y2="top:Q"),
            chart(x=along, y=fitted).mark_line(color=RED).encode(**XY),
            *ellipses,
            self._dots(x, y, *self._names),
        ]
        notes = ["Band: two standard errors of the line", self.drawn.note]
        notes += ["Ellipses: 95% of each point's stated errors"] * len(ellipses)
        if self._compares:
            identity = chart(x=along, y=along).mark_line(color=style.GREY, strokeDash=[4, 3])
            layers.insert(1, identity.encode(**XY))
            notes.append("Dashed: the line of identity")
        return finished(layers, f"{line.method.title()} line", notes)

    def differences(self, relative: bool = False) -> Chart:
        """Bland and Altman's plot."""
        (x, y), (first, second) = self.drawn.figures.T[1:3], self._names
        titles = "Mean of the two", f"{second} less {first}" + ", % of the mean" * relative
        differences = (y - x) * (200 / (x + y) if relative else 1)
        layers, notes = self._scatter((x + y) / 2, differences, *titles), [self.drawn.note]
        if not self.drawn.note:  # a sample that keeps the extremes would widen the limits
            mean, half = differences.mean(), 1.96 * differences.std(ddof=1)
            levels = chart(y=[mean - half, mean, mean + half])
            layers.append(levels.mark_rule(color=RED, opacity=0.7).encode(y="y:Q"))
            low, high = number(mean - half, 3), number(mean + half, 3)
            notes = [f"Mean {number(mean, 3)}", f"95% limits of agreement {low} to {high}"]
        return finished(layers, "Relative differences" if relative else "Differences", notes)

    def residuals(self) -> Chart:
        """In standard errors, where those were stated."""
        line, (x, y, sx, sy, r) = self.line, self.drawn.figures.T[1:]
        misfits, title = y - line.predict(x), f"Residual in {self._names[1]}"
        spreads = np.sqrt(sy**2 + (line.slope * sx) ** 2 - 2 * line.slope * r * sx * sy)
        if spreads.all():
            misfits, title = misfits / spreads, "Residual, in stated errors"
        layers = self._scatter(x, misfits, line.columns[0], title)
        return finished(layers, "Residuals", [self.drawn.note])

    def _scatter(self, x: Floats, y: Floats, *titles: str) -> list[Chart]:
        """Points about zero, with the furthest from their mean named."""
        ends = y.mean() + np.array([-2, 2]) * y.std()
        domains = [style.around(x), style.around(np.r_[y, ends, 0])]
        pixel = (np.ptp(domains, axis=1) / [style.SIZE, style.HEIGHT]).tolist()
        furthest = np.argsort(-np.abs(y - y.mean()), kind="stable")[:2].tolist()
        return [
            self._dots(x, y, *titles).encode(**axes(titles[0], titles[1], domains)),
            rule(y=0),
            point_captions(x, y, self.drawn.names(), furthest, pixel),
        ]

    def _dots(self, x: Floats, y: Floats, *titles: str) -> Chart:
        hover = tips(name="Row", x=titles[0], y=titles[1])
        return dots(chart(x=x, y=y, name=self.drawn.names()), len(x)).encode(**XY, tooltip=hover)

    def _ellipses(self) -> list[Chart]:
        x, y, sx, sy, r = self.drawn.figures.T[1:, :, None]
        if len(x) > _MOST_ELLIPSES or not (sx + sy).any():
            return []
        turn = np.linspace(0, 2 * np.pi, _CORNERS)
        across, up = _ELLIPSE_RADIUS * np.cos(turn), _ELLIPSE_RADIUS * np.sin(turn)
        rings = chart(
            x=(x + sx * across).ravel(),
            y=(y + sy * (r * across + np.sqrt(1 - r**2) * up)).ravel(),
            point=np.repeat(np.arange(len(x)), _CORNERS),
            turn=np.tile(turn, len(x)),
        ).mark_line(color=style.BLUE, strokeWidth=0.8, opacity=0.6)
        return [rings.encode(**XY, detail="point:N", order="turn:Q")]
