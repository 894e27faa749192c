"""Labels beside points, placed so that they cover neither each other nor an arrow."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from closefit.types import Floats
from .style import INK, XY, Chart, abridged, chart

_HALF_LETTER = 3.3
_LINE = 12.5


class _Caption(NamedTuple):
    """A text and its middle, in pixels from the origin."""

    x: float
    y: float
    text: str

    @property
    def half_width(self) -> float:
        return _HALF_LETTER * len(self.text)

    def least_scale(self, other: "_Caption") -> float:
        """The share of its size to which the chart can shrink before the two meet."""
        across = abs(self.x - other.x) / (self.half_width + other.half_width)
        return 1 / max(across, abs(self.y - other.y) / _LINE, 1e-9)

    def covers(self, other: "_Caption") -> bool:
        return self.least_scale(other) >= 1

    def covers_any(self, points: Floats, radius: float) -> bool:
        offsets = np.abs(points - [self.x, self.y]) - radius
        return bool((offsets < [self.half_width, _LINE / 2]).all(axis=-1).any())


def point_captions(
    x: Floats,
    y: Floats,
    names: Sequence[str] | Mapping[int, str],
    order: Iterable[int],
    pixel: Sequence[float],
) -> Chart:
    """A label for each of these points, in this order, where there is room."""
    order, placed = list(order), list[_Caption]()
    points = np.column_stack([x[order], y[order]]) / pixel
    left = np.min(x) / pixel[0] - 8  # beyond which is the axis
    for i, (across, up) in zip(order, points, strict=True):
        text = abridged(names[i], 28)
        across = max(across, left + _HALF_LETTER * len(text))
        # Only the first two may go below: in a crowd that would hide the points themselves.
        steps = (16, -16) if len(placed) < 2 else (16,)
        _place([_Caption(across, up + step, text) for step in steps], placed, points, 9)
    return _layer(placed, pixel)


def arrow_captions(x: Floats, y: Floats, names: Sequence[str], pixel: float) -> Chart:
    """A label near the head of each arrow from the origin, where there is room."""
    heads = np.column_stack([x, y]) / pixel
    shafts = np.multiply.outer(np.linspace(0, 1, 60), heads)
    placed: list[_Caption] = []
    for (across, up), text in zip(heads, names, strict=True):
        out, beside = np.copysign(1, up), np.copysign(_HALF_LETTER * len(text) + 7, across)
        steps = [(0, 11), (0, -11), (beside, 0), (beside / 2, 11), (beside / 2, -11), (0, 23)]
        places = [_Caption(across + dx, up + dy * out, text) for dx, dy in steps]
        _place(places, placed, shafts)
    return _layer(placed, [pixel, pixel])


def _place(
    places: list[_Caption], placed: list[_Caption], marks: Floats, radius: float = 0
) -> None:
    """Adds the first of the places that is free, and rather one that covers none of the marks."""
    if free := [place for place in places if not any(map(place.covers, placed))]:
        placed.append(min(free, key=lambda place: place.covers_any(marks, radius)))


def _layer(captions: Sequence[_Caption], pixel: Sequence[float]) -> Chart:
    """Where the chart is shrunk or zoomed out, a label gives way to those before it."""
    xs, ys, texts = zip(*captions, strict=True)
    least = [max(map(own.least_scale, captions[:i]), default=0.0) for i, own in enumerate(captions)]
    layer = chart(x=np.multiply(xs, pixel[0]), y=np.multiply(ys, pixel[1]), name=texts, least=least)
    layer = layer.encode(**XY, text="name:N")
    scale = f"abs(scale('x', datum.x + {float(pixel[0])}) - scale('x', datum.x))"
    font = {"fontSize": 10.5, "opacity": {"expr": f"{scale} >= datum.least ? 1 : 0"}}
    halo = layer.mark_text(**font, stroke="white", strokeWidth=3, strokeJoin="round")
    return halo + layer.mark_text(**font, color=INK)
