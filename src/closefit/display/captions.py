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

    def covers(self, other: "_Caption") -> bool:
        return (
            abs(self.y - other.y) <= _LINE
            and abs(self.x - other.x) <= self.half_width + other.half_width
        )

    def covers_any(self, points: Floats) -> bool:
        offsets = np.abs(points - [self.x, self.y])
        return bool((offsets < [self.half_width, _LINE / 2]).all(axis=-1).any())


def point_captions(
    x: Floats,
    y: Floats,
    names: Sequence[str] | Mapping[int, str],
    order: Iterable[int],
    pixel: Sequence[float],
) -> Chart:
    """A label above each of these points, in this order, where there is room."""
    placed: list[_Caption] = []
    left = np.min(x) / pixel[0] - 8  # beyond which is the axis
    for i in order:
        text = abridged(names[i], 28)
        across = max(x[i] / pixel[0], left + _HALF_LETTER * len(text))
        caption = _Caption(across, y[i] / pixel[1] + 12, text)
        if not any(map(caption.covers, placed)):
            placed.append(caption)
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
        if free := [place for place in places if not any(map(place.covers, placed))]:
            placed.append(min(free, key=lambda place: place.covers_any(shafts)))
    return _layer(placed, [pixel, pixel])


def _layer(captions: Sequence[_Caption], pixel: Sequence[float]) -> Chart:
    xs, ys, texts = zip(*captions, strict=True)
    layer = chart(x=np.multiply(xs, pixel[0]), y=np.multiply(ys, pixel[1]), name=texts)
    layer = layer.encode(**XY, text="name:N")
    halo = layer.mark_text(fontSize=10.5, stroke="white", strokeWidth=3, strokeJoin="round")
    return halo + layer.mark_text(fontSize=10.5, color=INK)
