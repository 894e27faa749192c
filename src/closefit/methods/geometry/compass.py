"""Which columns are east, north and up, and which side of a surface is the positive one."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from closefit.errors import ClosefitError, listing, option
from closefit.sources import Schema, as_numbers, default_names
from closefit.sources.roles import words_of
from closefit.types import Floats

_NAMES = {
    "e": "e|east|easting|eastings|ost|ostwert|rechts|rechtswert|rw|est|este|leste|oost|øst|öst",
    "n": "n|north|northing|northings|nord|nordwert|hoch|hochwert|hw|norte|noord",
    "u": "z|u|up|h|el|elev|elevation|height|hgt|alt|altitude|level|rl|höhe|hoehe|quota|cota|hoogte",
}
WALL = 0.1
"""A plane whose normal rises by less is a wall, and has no upper side."""


def _among(columns: Sequence[str], pattern: str) -> list[str]:
    """The names that have such a word, apart from any unit in brackets."""
    words = (re.findall(r"[^\W_]+", words_of(re.split(r"[(\[]", name)[0])) for name in columns)
    found = (any(re.fullmatch(pattern, word) for word in own) for own in words)
    return [name for name, has in zip(columns, found, strict=True) if has]


@lru_cache
def compass_of(columns: tuple[str, ...]) -> tuple[tuple[str, ...], bool]:
    """East, north and up by their names, and whether the first two are more than a guess."""
    east, north, up = (_among(columns, pattern) for pattern in _NAMES.values())
    x, y = _among(columns, "x"), _among(columns, "y")
    if len(east) == len(north) == 1 and east != north:
        return (*east, *north, *(name for name in columns if name not in east + north)), True
    level = [name for name in columns if [name] != up] if len(up) == 1 else list(columns[:2])
    # Where y comes first, x is north in some countries and east in others.
    known = x + y == level or columns == default_names(3)
    return (*level, *(name for name in columns if name not in level)), known


def chosen_compass(schema: Schema, axes: str | None) -> tuple[tuple[str, ...], bool]:
    """The same, with the user's `axes`. A file without names does not say which is north."""
    if axes is None:
        compass, known = compass_of(schema.columns)
        return compass, known and (schema.named or schema.reading is tuple)
    if len(schema.columns) != 3 or sorted(letters := str(axes).lower()) != list("enu"):
        raise ClosefitError(
            f"{option('axes', axes)} does not fit {listing(schema.columns)}. For three columns, "
            'give E, N and U in their order, as in "NEU".'
        )
    return tuple(schema.columns[letters.index(letter)] for letter in "enu"), True


def position(given: ArrayLike, width: int, name: str) -> Floats:
    """A point that the user gave."""
    point: Floats = as_numbers(given, name).astype(np.float64)
    if point.shape != (width,) or not np.isfinite(point).all():
        raise ClosefitError(f"{option(name, '…')} is a point. Give {width} finite numbers.")
    return point


def signs_without_a_viewpoint(normals: Floats, up: int) -> Floats:
    """Up for most normals, and one side for each wall.

    Any rule flips somewhere. These flip at the rise and at the bearing that fewest normals have.
    """
    rises, (a, b) = normals[:, up], np.delete(normals, up, axis=1).T
    counts, edges = np.histogram(np.abs(rises), 12, (1e-6, 0.6))
    walls = np.abs(rises) < edges[np.argmax(counts <= 1.2 * counts.min() + 6 * counts.min() ** 0.5)]
    counts, edges = np.histogram(np.arctan2(b[walls], a[walls]) % np.pi, 36, (0, np.pi))
    crowding = sum(np.roll(counts, step) * (3 - abs(step)) for step in range(-2, 3))
    cut = edges[(27 + np.argmin(np.roll(crowding, -27))) % 36] + np.pi / 72
    return np.where(np.where(walls, a * np.sin(cut) - b * np.cos(cut), rises) < 0, -1.0, 1.0)
