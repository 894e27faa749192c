"""Where labels go, so that they cover neither each other nor an arrow. Lengths are in pixels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from closefit.types import Floats
from .names import abridged

FONT_SIZE = 10.5
_HALF_LETTER = 3.3
_LINE_HEIGHT = 12.5
_MOST_LETTERS = 28

_POINT_RADIUS = 9
_ABOVE_POINT = 16
_OVERHANG = 8  # a label that starts so far left of the leftmost point still clears the axis
_ABOVE_HEAD = 11
_FAR_ABOVE_HEAD = 23
_BESIDE_HEAD = 7
_POINTS_IN_SHAFT = 60


class Caption(NamedTuple):
    """A text, and where its middle is."""

    x: float
    y: float
    text: str

    @property
    def half_width(self) -> float:
        return _HALF_LETTER * len(self.text)

    def least_scale(self, others: Iterable["Caption"]) -> float:
        """The share of its size to which the chart can shrink before this label meets another."""
        scale = 0.0
        for other in others:
            across = abs(self.x - other.x) / (self.half_width + other.half_width)
            up = abs(self.y - other.y) / _LINE_HEIGHT
            scale = max(scale, 1 / max(across, up, np.finfo(float).eps))
        return scale

    def covers_any(self, points: Floats, radius: float) -> bool:
        offsets = np.abs(points - [self.x, self.y]) - radius
        return bool((offsets < [self.half_width, _LINE_HEIGHT / 2]).all(axis=-1).any())


def beside_points(points: Floats, names: Mapping[int, str]) -> list[Caption]:
    """Labels for the (n, 2) points at the positions that `names` has, in order, while they fit."""
    named = points[list(names)]
    left = points[:, 0].min() - _OVERHANG
    placed: list[Caption] = []
    for (x, y), name in zip(named, names.values(), strict=True):
        text = abridged(name, _MOST_LETTERS)
        middle = max(x, left + _HALF_LETTER * len(text))
        candidates = [Caption(middle, y + _ABOVE_POINT, text)]
        if len(placed) < 2:  # in a crowd, more labels below would hide the points themselves
            candidates.append(Caption(middle, y - _ABOVE_POINT, text))
        _place(candidates, placed, named, _POINT_RADIUS)
    return placed


def beside_arrows(heads: Floats, names: Sequence[str]) -> list[Caption]:
    """Labels near the (n, 2) heads of arrows from the origin, where there is room."""
    shafts = np.multiply.outer(np.linspace(0, 1, _POINTS_IN_SHAFT), heads)
    placed: list[Caption] = []
    for (x, y), text in zip(heads, names, strict=True):
        beside = np.copysign(_HALF_LETTER * len(text) + _BESIDE_HEAD, x)
        out = np.copysign(_ABOVE_HEAD, y)
        far = np.copysign(_FAR_ABOVE_HEAD, y)
        steps = [(0, out), (0, -out), (beside, 0), (beside / 2, out), (beside / 2, -out), (0, far)]
        _place([Caption(x + dx, y + dy, text) for dx, dy in steps], placed, shafts, radius=0)
    return placed


def _place(candidates: list[Caption], placed: list[Caption], marks: Floats, radius: float) -> None:
    """Adds the first candidate that covers no label, preferring one that covers no mark either."""
    free = [candidate for candidate in candidates if candidate.least_scale(placed) < 1]
    if free:
        placed.append(min(free, key=lambda candidate: candidate.covers_any(marks, radius)))
