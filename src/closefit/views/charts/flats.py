"""Charts of closest flats."""

import altair as alt
import numpy as np

from closefit.errors import ClosefitError
from closefit.methods.flat.model import Flat
from closefit.sources import Block, open_source
from closefit.sources.columns import match
from closefit.types import Data, Floats
from closefit.views.charts.sample import Sample, sample
from closefit.views.charts.style import (
    GREY,
    INK,
    RED,
    Chart,
    axes,
    chart,
    dots,
    equal_axes,
    finished,
    rule,
    tips,
)
from closefit.views.numbers import number


class FlatCharts:
    """`Flat.plot`. Outliers of a robust fit are crosses."""

    def __init__(self, flat: Flat) -> None:
        self.flat = flat

    def __call__(self, points: Data) -> Chart:
        return (self.distances, self.line, self.deviation_map)[min(self.flat.dim, 2)](points)

    def line(self, points: Data) -> Chart:
        """A line with each point's perpendicular; in space, seen along its last normal."""
        flat = self._require(self.flat.dim == 1, "a line")
        drawn, names, fitted = self._sample(points)
        along, across = drawn.figures[:, 1], drawn.figures[:, 2]
        origin, frame, titles = np.zeros(2), np.eye(2), ["Along the line", "Across the line"]
        if len(flat.columns) == 2:
            origin, frame, titles = (
                flat.point,
                np.array([flat.direction, flat.normal]),
                list(flat.columns),
            )
        x, y = (origin + np.column_stack([along, across]) @ frame).T
        foot_x, foot_y = (origin + np.outer(along, frame[0])).T
        domains, width, height = equal_axes(np.append(x, foot_x), np.append(y, foot_y))
        ends = [along.argmin(), along.argmax()]
        layer = chart(
            x=x,
            y=y,
            foot_x=foot_x,
            foot_y=foot_y,
            name=names,
            distance=drawn.figures[:, 0],
            shape=fitted,
        )
        layers = [
            layer.mark_rule(color=GREY).encode(
                **axes(titles[0], titles[1], domains), x2="foot_x:Q", y2="foot_y:Q"
            ),
            chart(x=foot_x[ends], y=foot_y[ends]).mark_line(color=RED).encode(x="x:Q", y="y:Q"),
            dots(layer, len(x)).encode(
                x="x:Q",
                y="y:Q",
                shape=alt.Shape("shape:N", scale=None),
                tooltip=tips(name="Point", distance="Distance"),
            ),
        ]
        return finished(
            layers,
            "Closest line",
            [f"RMS distance {number(flat.rms, 3)}", drawn.note],
            width,
            height,
        )

    def deviation_map(self, points: Data) -> Chart:
        """The points in a plane's own axes, coloured by their deviation from it."""
        flat = self._require(self.flat.dim > 1, "a plane")
        drawn, names, fitted = self._sample(points)
        x, y, deviation = drawn.figures[:, 1], drawn.figures[:, 2], drawn.figures[:, 3]
        domains, width, height = equal_axes(x, y)
        reach = float(min(np.abs(deviation).max(), 3 * flat.rms)) or 1.0
        ramp = alt.Scale(scheme="blueorange", domain=[-reach, reach], clamp=True)
        layer = chart(x=x, y=y, name=names, deviation=deviation, shape=fitted)
        marks = dots(layer, len(x) // 8, opacity=1, stroke=INK, strokeWidth=0.3).encode(
            **axes("Along the longest axis", "Along the second axis", domains),
            color=alt.Color(
                "deviation:Q", title="Deviation", scale=ramp, legend=alt.Legend(format=".2~g")
            ),
            shape=alt.Shape("shape:N", scale=None),
            tooltip=tips(name="Point", deviation="Deviation"),
        )
        return finished(
            [marks],
            f"Deviations from the {flat.kind}",
            [f"RMS {number(flat.rms, 3)}", drawn.note],
            width,
            height,
        )

    def distances(self, points: Data) -> Chart:
        """Each point's distance, in the order of the rows, which shows drift."""
        drawn, names, fitted = self._sample(points)
        layer = chart(x=drawn.positions + 1, y=drawn.figures[:, 0], name=names, shape=fitted)
        marks = dots(layer, len(names)).encode(
            **axes("Row", "Distance"),
            shape=alt.Shape("shape:N", scale=None),
            tooltip=tips(name="Point", y="Distance"),
        )
        return finished(
            [marks, rule(y=self.flat.rms)],
            f"Distances from the {self.flat.kind}",
            ["Dashed: the RMS distance", drawn.note],
        )

    def _sample(self, points: Data) -> tuple[Sample, list[str], list[str]]:
        """Per point: its distance, its first two coordinates and its last; its name; its shape."""
        flat, source = self.flat, open_source(points)
        frame = np.vstack([flat.basis, flat.normals])[[0, min(1, len(flat.columns) - 1), -1]]

        def figures(block: Block) -> Floats:
            return np.column_stack(
                [flat.distance_of(block), block.project(flat.point, flat.point_low, frame.T)]
            )

        drawn = sample(match(source, flat.columns), figures)
        inliers = (
            flat.inliers if flat.inliers is not None and len(flat.inliers) == drawn.rows else None
        )
        shapes = ["circle" if inliers is None or inliers[at] else "cross" for at in drawn.positions]
        return drawn, drawn.names(source), shapes

    def _require(self, suits: bool, what: str) -> Flat:
        if not suits:
            raise ClosefitError(
                f"this chart is for {what}, not a {self.flat.kind}. Call plot(points)."
            )
        return self.flat
