"""Charts of form: deviations are magnified and signed, and the extremes are named."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import altair as alt
import numpy as np

from closefit.display import number, style
from closefit.display.captions import point_captions
from closefit.display.style import XY, Chart, axes, chart, dots, finished, rule, tips
from closefit.errors import ClosefitError
from closefit.inputs import rows_for
from closefit.sources import Block, golden_sequence
from closefit.sources.pairing import count_mismatch
from closefit.types import Data, Floats
from ..sample import Sample, sample
from .result import Flat
from .rounds.result import Round
from .shape import Shape
from .views import view_of

if TYPE_CHECKING:
    from .planes.segmentation import Segmentation
    from .zone import Zone

_SHAPE = alt.Shape("shape:N", scale=None)
_SLENDER = 0.02
"""Points this close to a line, for their spread along it, look straight unless magnified."""


@dataclass
class ShapeCharts:
    """`Flat.plot` and `Round.plot`. Outliers of a robust fit are crosses."""

    shape: Shape
    zone: "Zone | None" = None

    def __call__(self, points: Data) -> Chart:
        shape = self.shape
        if isinstance(shape, Flat) and shape.dim == 1 and shape.rms > _SLENDER * shape.spreads[0]:
            return self.line(points)
        return self.distances(points) if shape.kind == "point" else self.form(points)

    def form(self, points: Data) -> Chart:
        """The `profile` of a line or a circle, or the `deviation_map` of a surface."""
        return (self.profile if self.shape.kind in ("line", "circle") else self.deviation_map)(
            points
        )

    def _all(self, points: Data) -> list[Chart]:
        charts = [] if self.shape.kind == "point" else [self.form(points)]
        charts += [self.line(points)] if self.shape.kind == "line" else []
        return [*charts, self.distances(points)]

    def line(self, points: Data) -> Chart:
        """A line to scale, with each point's perpendicular; in space, along its last normal."""
        flat = self.shape
        if not isinstance(flat, Flat) or flat.dim != 1:
            raise self._unsuited("a line")
        drawn, marks = self._sample(points)
        distance, _, along, across = drawn.figures.T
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

    def profile(self, points: Data) -> Chart:
        """The deviations along a line, or round a circle."""
        if self.shape.kind not in ("line", "circle"):
            raise self._unsuited("a line or a circle")
        drawn, marks = self._sample(points)
        _, signed, along, across = drawn.figures.T
        deviations = signed if self.shape._has_sides else across
        limits = [0.0] if self.zone is None else [-self.zone.width / 2, self.zone.width / 2]
        if isinstance(self.shape, Round):
            return self._polar(drawn, marks, limits)
        domains = [style.around(along), style.around(np.append(deviations, limits))]
        layer = chart(x=along, y=deviations, **marks)
        position = axes(
            "Along the line", "Deviation" if self.shape._has_sides else "Across the line", domains
        )
        layers = [
            dots(layer, len(along)).encode(
                **position, shape=_SHAPE, tooltip=tips(name="Point", y="Deviation")
            ),
            *(rule(y=limit) for limit in limits),
            *self._marked(
                drawn, along, deviations, np.diff(domains).ravel() / [style.SIZE, style.HEIGHT]
            ),
        ]
        return self._finished(layers, drawn)

    def _polar(self, drawn: Sample, marks: dict[str, Any], limits: list[float]) -> Chart:
        _, deviations, bearings, _ = drawn.figures.T
        unit = 2.5 * (np.abs(deviations).max() or 1.0)
        x, y = (1 + deviations / unit) * [
            np.cos(np.radians(bearings)),
            np.sin(np.radians(bearings)),
        ]
        bare, turns = alt.Scale(domain=[-1.6, 1.6]), np.linspace(0, 2 * np.pi, 181)
        position = {
            "x": alt.X("x:Q", scale=bare, axis=None),
            "y": alt.Y("y:Q", scale=bare, axis=None),
        }
        rings = [(1 + limit / unit) * np.array([np.cos(turns), np.sin(turns)]) for limit in limits]
        layers = [
            chart(x=a, y=b, turn=turns)
            .mark_line(color=style.GREY, strokeDash=[4, 3], strokeWidth=1)
            .encode(**position, order="turn:Q")
            for a, b in rings
        ]
        hover = tips(name="Point", bearing="Angle, °", deviation="Deviation")
        layer = chart(x=x, y=y, bearing=bearings, deviation=deviations, **marks)
        layers += [dots(layer, len(x)).encode(**position, shape=_SHAPE, tooltip=hover)]
        layers += self._marked(drawn, x, y, [3.2 / 340] * 2)
        return self._finished(layers, drawn, 340, 340, f"One radius stands for {number(unit, 2)}")

    def deviation_map(self, points: Data) -> Chart:
        """A surface coloured by deviation: a floor in plan, a wall upright, a bore unrolled."""
        if self.shape.kind in ("point", "line", "circle"):
            raise self._unsuited("a plane or another surface")
        drawn, marks = self._sample(points)
        _, deviations, x, y = drawn.figures.T
        if isinstance(self.shape, Flat):
            domains, width, height = style.equal_axes(x, y)
        else:
            domains, width, height = [style.around(x), style.around(y)], style.SIZE, style.HEIGHT
        extent = float(np.abs(deviations[marks["shape"] == "circle"]).max(initial=0.0)) or 1.0
        ramp = alt.Scale(scheme="blueorange", domain=[-extent, extent], clamp=True)
        layer = chart(x=x, y=y, deviation=deviations, **marks)
        layer = dots(layer, len(x) // 8, opacity=1, stroke=style.INK, strokeWidth=0.3).encode(
            **axes(*view_of(self.shape).titles, domains),
            color=alt.Color(
                "deviation:Q", title="Deviation", scale=ramp, legend=alt.Legend(format=".2~g")
            ),
            shape=_SHAPE,
            tooltip=tips(name="Point", deviation="Deviation"),
        )
        marked = self._marked(drawn, x, y, np.diff(domains).ravel() / [width, height])
        return self._finished([layer, *marked], drawn, width, height)

    def distances(self, points: Data) -> Chart:
        """Each point's deviation, or its distance, in the order of the rows, which shows drift."""
        (drawn, marks), sides = self._sample(points), self.shape._has_sides
        name = "Deviation" if sides else "Distance"
        layer = chart(x=drawn.block.positions + 1, y=drawn.figures[:, 1], **marks)
        layer = dots(layer, len(drawn.block)).encode(
            **axes("Row", name), shape=_SHAPE, tooltip=tips(name="Point", y=name)
        )
        limits = [rule(y=side * self.shape.rms) for side in [1, -1][: 1 + sides]]
        return finished(
            [layer, *limits], f"{name}s along the rows", ["Dashed: the RMS", drawn.note]
        )

    def _sample(self, points: Data) -> tuple[Sample, dict[str, Any]]:
        """Per point: its distance, its deviation and its place in the view; its name and shape."""
        shape, view = self.shape, view_of(self.shape)

        def figures(block: Block) -> Floats:
            return np.column_stack(
                [np.abs(signed := shape._signed(block)), signed, view.places(block)]
            )

        drawn = sample(rows_for(points, shape.columns), figures)
        fitted = np.ones(len(drawn.block), bool)
        if shape.inliers is not None and len(shape.inliers) == drawn.rows:
            fitted = shape.inliers[drawn.block.positions]
        return drawn, {"name": drawn.names(), "shape": np.where(fitted, "circle", "cross")}

    def _ends(self, drawn: Sample) -> list[int]:
        signed = drawn.figures[:, 1]
        return [int(signed.argmax()), int(signed.argmin())][: 1 + self.shape._has_sides]

    def _extremes(self, points: Data) -> list[str]:
        drawn, marks = self._sample(points)
        words = ["farthest point"]
        if self.shape._has_sides:
            words = ["most positive deviation", "most negative deviation"]
        return [
            " ".join(
                f"The {word} is at {marks['name'][i]}: {number(drawn.figures[i, 1], 3)}."
                for word, i in zip(words, self._ends(drawn), strict=True)
            )
        ]

    def _marked(self, drawn: Sample, x: Floats, y: Floats, pixel: Any) -> list[Chart]:
        ends, names = self._ends(drawn), drawn.names()
        texts = {i: f"{style.abridged(names[i], 18)}: {drawn.figures[i, 1]:+.2g}" for i in ends}
        rings = chart(x=x[ends], y=y[ends]).mark_point(color=style.RED, size=170, strokeWidth=2)
        return [rings.encode(**XY), point_captions(x, y + 4 * pixel[1], texts, ends, pixel)]

    def _finished(
        self,
        layers: list[Chart],
        drawn: Sample,
        width: int = style.SIZE,
        height: int = style.HEIGHT,
        scale: str = "",
    ) -> Chart:
        zone, kind = self.zone, self.shape.kind
        title = f"{zone.name}: {number(zone.width, 4)}" if zone else f"Deviations from the {kind}"
        about = (
            "From the middle of the minimum zone" if zone else f"RMS {number(self.shape.rms, 3)}"
        )
        magnified = " Magnified." * (kind in ("line", "circle"))
        return finished(
            layers,
            title,
            [f"{about}.{magnified} Ringed: the extremes.", scale, drawn.note],
            width,
            height,
        )

    def _unsuited(self, what: str) -> ClosefitError:
        return ClosefitError(
            f"this chart is for {what}, not a {self.shape.kind}. Call plot(points)."
        )


def segmentation_chart(found: "Segmentation", points: Data) -> Chart:
    rows = rows_for(points, found.columns)
    if (count := rows.count_rows(len(found.labels) + 1)) != len(found.labels):
        raise count_mismatch(len(found.labels), "labels", count, more=count > len(found.labels))
    order = list(map(found.columns.index, found.planes[0].compass)) if found.planes else [0, 1, 2]
    oblique = np.array([[0.87, -0.25], [0.5, 0.43], [0, 0.87]])

    def figures(block: Block) -> Floats:
        return np.column_stack(
            [golden_sequence(block.positions), block.floats()[:, order] @ oblique]
        )

    drawn = sample(rows, figures)
    (_, x, y), labels = drawn.figures.T, found.labels[drawn.block.positions].tolist()
    groups, colours = style.colouring([None if i < 0 else f"plane {i}" for i in labels], None)
    domains, width, height = style.equal_axes(x, y)
    bare = [alt.Scale(domain=domain, nice=False, zero=False) for domain in domains]
    layer = dots(chart(x=x, y=y, group=groups, name=groups), len(x), opacity=0.8).encode(
        x=alt.X("x:Q", scale=bare[0], axis=None),
        y=alt.Y("y:Q", scale=bare[1], axis=None),
        **colours,
        tooltip=tips(name="Label"),
    )
    notes = ["Seen from above and to one side", f"{len(x):,} of {count:,} points"]
    return finished([layer], "Planes", notes, width, height)
