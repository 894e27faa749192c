"""Charts of closest flats."""

from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np

from closefit.display import number, style
from closefit.display.style import XY, Chart, axes, chart, dots, finished, rule, tips
from closefit.errors import ClosefitError
from closefit.inputs import rows_for
from closefit.sources import Block
from closefit.types import Data, Floats
from ..sample import Sample, sample
from .result import Flat

_NEARLY_LEVEL = 30
_SHAPE = alt.Shape("shape:N", scale=None)


@dataclass
class FlatCharts:
    """`Flat.plot`. Outliers of a robust fit are crosses."""

    flat: Flat

    def __call__(self, points: Data) -> Chart:
        return (self.distances, self.line, self.deviation_map)[min(self.flat.dim, 2)](points)

    def line(self, points: Data) -> Chart:
        """A line with each point's perpendicular; in space, seen along its last normal."""
        flat = self._require(self.flat.dim == 1, "a line")
        drawn, marks = self._sample(points)
        distance, along, across, _ = drawn.figures.T
        if len(flat.columns) == 2:
            origin, frame = flat.point, np.array([flat.direction, flat.normal])
            titles = flat.columns
        else:
            origin, frame = np.zeros(2), np.eye(2)
            titles = "Along the line", "Across the line"
        x, y = (origin + np.column_stack([along, across]) @ frame).T
        foot_x, foot_y = (origin + np.outer(along, frame[0])).T
        domains, width, height = style.equal_axes(np.append(x, foot_x), np.append(y, foot_y))
        position, ends = axes(titles[0], titles[1], domains), [along.argmin(), along.argmax()]
        layer = chart(x=x, y=y, foot_x=foot_x, foot_y=foot_y, distance=distance, **marks)
        hover = tips(name="Point", distance="Distance")
        layers = [
            layer.mark_rule(color=style.GREY).encode(**position, x2="foot_x:Q", y2="foot_y:Q"),
            chart(x=foot_x[ends], y=foot_y[ends]).mark_line(color=style.RED).encode(**XY),
            dots(layer, len(x)).encode(**XY, shape=_SHAPE, tooltip=hover),
        ]
        notes = [f"RMS distance {number(flat.rms, 3)}", drawn.note]
        return finished(layers, "Closest line", notes, width, height)

    def deviation_map(self, points: Data) -> Chart:
        """The points coloured by their deviation: in plan if the plane is nearly level."""
        flat = self._require(self.flat.dim > 1, "a plane")
        drawn, marks = self._sample(points)
        _, x, y, deviation = drawn.figures.T
        titles: tuple[str, ...] = "Along the longest axis", "Along the second axis"
        if len(flat.columns) == 3 and flat.dip < _NEARLY_LEVEL:
            titles = flat.compass[:2]
            places = flat.point + drawn.figures[:, 1:] @ np.vstack([flat.basis, flat.normals])
            x, y = (places[:, flat.columns.index(name)] for name in titles)
        domains, width, height = style.equal_axes(x, y)
        extent = float(min(np.abs(deviation).max(), 3 * flat.rms)) or 1.0
        ramp = alt.Scale(scheme="blueorange", domain=[-extent, extent], clamp=True)
        legend = alt.Legend(format=".2~g")
        layer = chart(x=x, y=y, deviation=deviation, **marks)
        layer = dots(layer, len(x) // 8, opacity=1, stroke=style.INK, strokeWidth=0.3).encode(
            **axes(titles[0], titles[1], domains),
            color=alt.Color("deviation:Q", title="Deviation", scale=ramp, legend=legend),
            shape=_SHAPE,
            tooltip=tips(name="Point", deviation="Deviation"),
        )
        notes = [f"RMS {number(flat.rms, 3)}", drawn.note]
        return finished([layer], f"Deviations from the {flat.kind}", notes, width, height)

    def distances(self, points: Data) -> Chart:
        """Each point's distance, in the order of the rows, which shows drift."""
        drawn, marks = self._sample(points)
        layer = chart(x=drawn.block.positions + 1, y=drawn.figures[:, 0], **marks)
        layer = dots(layer, len(drawn.block)).encode(
            **axes("Row", "Distance"), shape=_SHAPE, tooltip=tips(name="Point", y="Distance")
        )
        title, notes = f"Distances from the {self.flat.kind}", ["Dashed: the RMS distance"]
        return finished([layer, rule(y=self.flat.rms)], title, [*notes, drawn.note])

    def _sample(self, points: Data) -> tuple[Sample, dict[str, Any]]:
        """Per point: its distance, its first two coordinates and its last; its name and shape."""
        flat = self.flat
        frame = np.vstack([flat.basis, flat.normals])[[0, min(1, len(flat.columns) - 1), -1]]

        def figures(block: Block) -> Floats:
            coordinates = block.project(flat.point, flat.point_low, frame.T)
            return np.column_stack([flat._distances(block), coordinates])

        drawn = sample(rows_for(points, flat.columns), figures)
        fitted = np.ones(len(drawn.block), bool)
        if flat.inliers is not None and len(flat.inliers) == drawn.rows:
            fitted = flat.inliers[drawn.block.positions]
        return drawn, {"name": drawn.names(), "shape": np.where(fitted, "circle", "cross")}

    def _require(self, suits: bool, what: str) -> Flat:
        if not suits:
            raise ClosefitError(
                f"this chart is for {what}, not a {self.flat.kind}. Call plot(points)."
            )
        return self.flat
