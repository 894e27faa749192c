"""Charts of form: deviations are magnified and signed, and the extremes are named."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import altair as alt
import numpy as np

from closefit.display import number, style
from closefit.display.captions import point_captions
from closefit.display.style import XY, Chart, axes, chart, dots, finished, rule, tips
from closefit.inputs import rows_for
from closefit.sources import Block
from closefit.types import Data, Floats
from ...sample import Sample, sample
from ..result import Flat
from ..rounds.result import Round
from ..shape import Shape
from .projections import view_of

if TYPE_CHECKING:
    from ..zone import Zone

_SHAPE = alt.Shape("shape:N", scale=None)


@dataclass(frozen=True)
class Drawing:
    """A sample of a shape's points, from which all its charts are made.

    Attributes:
        zone: That of which the shape is the middle, if any.
        drawn: Each point's distance, its deviation and its place in the view.
        marks: Each point's name, and its symbol.
    """

    shape: Shape
    zone: "Zone | None"
    drawn: Sample
    marks: dict[str, Any]

    @classmethod
    def of(cls, shape: Shape, points: Data, zone: "Zone | None" = None) -> Self:
        view = view_of(shape)

        def figures(block: Block) -> Floats:
            signed = shape._signed(block)
            return np.column_stack([np.abs(signed), signed, view.places(block)])

        drawn = sample(rows_for(points, shape.columns), figures)
        fitted = np.ones(len(drawn.block), bool)
        if shape.inliers is not None and len(shape.inliers) == drawn.rows:
            fitted = shape.inliers[drawn.block.positions]
        marks = {"name": drawn.names(), "shape": np.where(fitted, "circle", "cross")}
        return cls(shape, zone, drawn, marks)

    def all(self) -> list[Chart]:
        charts = [] if self.shape.kind == "point" else [self.form()]
        charts += [self.line()] if self.shape.kind == "line" else []
        return [*charts, self.distances()]

    def form(self) -> Chart:
        return self.profile() if self.shape.kind in ("line", "circle") else self.deviation_map()

    def line(self) -> Chart:
        flat, drawn, marks = self.shape._locus(), self.drawn, self.marks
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

    def profile(self) -> Chart:
        _, signed, along, across = self.drawn.figures.T
        deviations = signed if self.shape._has_sides else across
        limits = [0.0] if self.zone is None else [-self.zone.width / 2, self.zone.width / 2]
        if isinstance(self.shape, Round):
            return self._polar(limits)
        domains = [style.around(along), style.around(np.append(deviations, limits))]
        layer = chart(x=along, y=deviations, **self.marks)
        position = axes(
            "Along the line", "Deviation" if self.shape._has_sides else "Across the line", domains
        )
        layers = [
            dots(layer, len(along)).encode(
                **position, shape=_SHAPE, tooltip=tips(name="Point", y="Deviation")
            ),
            *(rule(y=limit) for limit in limits),
            *self._marked(along, deviations, np.diff(domains).ravel() / [style.SIZE, style.HEIGHT]),
        ]
        return self._finished(layers)

    def _polar(self, limits: list[float]) -> Chart:
        _, deviations, bearings, _ = self.drawn.figures.T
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
        # The trace starts after the widest gap, so that it does not close an arc.
        order = np.argsort(bearings)
        order = np.roll(order, -1 - np.diff(bearings[order], append=bearings.min() + 360).argmax())
        trace = chart(x=x[order], y=y[order], turn=np.arange(len(x)))
        layers += [
            trace.mark_line(color=style.PALE, strokeWidth=1).encode(**position, order="turn:Q")
        ]
        hover = tips(name="Point", bearing="Angle, °", deviation="Deviation")
        layer = chart(x=x, y=y, bearing=bearings, deviation=deviations, **self.marks)
        layers += [dots(layer, len(x)).encode(**position, shape=_SHAPE, tooltip=hover)]
        layers += self._marked(x, y, [3.2 / 340] * 2)
        return self._finished(layers, 340, 340, f"One radius stands for {number(unit, 2)}")

    def deviation_map(self) -> Chart:
        drawn, marks, view = self.drawn, self.marks, view_of(self.shape)
        _, deviations, x, y = drawn.figures.T
        if isinstance(self.shape, Flat):
            domains, width, height = style.equal_axes(x, y)
        else:
            domains, width, height = [style.around(x), style.around(y)], style.SIZE, style.HEIGHT
        extent = float(np.abs(deviations[marks["shape"] == "circle"]).max(initial=0.0)) or 1.0
        ramp = alt.Scale(scheme="blueorange", domain=[-extent, extent], clamp=True)
        layer = chart(x=x, y=y, deviation=deviations, **marks)
        layer = dots(layer, len(x) // 8, opacity=1, stroke=style.INK, strokeWidth=0.3).encode(
            **axes(*view.titles, domains),
            color=alt.Color(
                "deviation:Q", title="Deviation", scale=ramp, legend=alt.Legend(format=".2~g")
            ),
            shape=_SHAPE,
            tooltip=tips(name="Point", deviation="Deviation"),
        )
        marked = self._marked(x, y, np.diff(domains).ravel() / [width, height])
        return self._finished([layer, *marked], width, height, view.note)

    def distances(self) -> Chart:
        drawn, marks, sides = self.drawn, self.marks, self.shape._has_sides
        name = "Deviation" if sides else "Distance"
        layer = chart(x=drawn.block.positions + 1, y=drawn.figures[:, 1], **marks)
        layer = dots(layer, len(drawn.block)).encode(
            **axes("Row", name), shape=_SHAPE, tooltip=tips(name="Point", y=name)
        )
        limits = [rule(y=side * self.shape.rms) for side in [1, -1][: 1 + sides]]
        return finished(
            [layer, *limits], f"{name}s along the rows", ["Dashed: the RMS", drawn.note]
        )

    @property
    def _ends(self) -> list[int]:
        signed = self.drawn.figures[:, 1]
        return [int(signed.argmax()), int(signed.argmin())][: 1 + self.shape._has_sides]

    def extremes(self) -> str:
        """Names the points that are ringed."""
        drawn, marks = self.drawn, self.marks
        words = ["farthest point"]
        if self.shape._has_sides:
            words = ["most positive deviation", "most negative deviation"]
        return " ".join(
            f"The {word} is at {marks['name'][i]}: {number(drawn.figures[i, 1], 3)}."
            for word, i in zip(words, self._ends, strict=True)
        )

    def _marked(self, x: Floats, y: Floats, pixel: Any) -> list[Chart]:
        ends, names = self._ends, self.marks["name"]
        form = "+.2g" if self.shape._has_sides else ".2g"
        texts = {
            i: f"{style.abridged(names[i], 18)}: {self.drawn.figures[i, 1]:{form}}" for i in ends
        }
        rings = chart(x=x[ends], y=y[ends]).mark_point(color=style.RED, size=170, strokeWidth=2)
        return [rings.encode(**XY), point_captions(x, y, texts, ends, pixel)]

    def _finished(
        self,
        layers: list[Chart],
        width: int = style.SIZE,
        height: int = style.HEIGHT,
        note: str = "",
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
            [f"{about}.{magnified}", "Ringed: the extremes", note, self.drawn.note],
            width,
            height,
        )
