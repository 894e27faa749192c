"""Where a point of a shape is drawn: a floor in plan, a wall upright, and a bore unrolled."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from closefit.sources import Block
from closefit.types import Floats
from ..rounds.surfaces import frame_about
from .summary import is_round

if TYPE_CHECKING:
    from ..result import Flat
    from ..rounds.result import Round
    from ..shape import Shape

_NEARLY_LEVEL = 30
"""A plane that dips by fewer degrees is drawn in plan, which shortens it by at most 13%."""


class View(NamedTuple):
    """Two axes for a shape's points. `places` gives a block's (n, 2) coordinates on them."""

    titles: tuple[str, str]
    places: Callable[[Block], Floats]
    note: str = ""


def view_of(shape: "Shape") -> View:
    return _unrolled(shape) if is_round(shape) else _of_flat(shape._locus())


def _of_flat(flat: "Flat") -> View:
    def along(axes: Floats, origin: Floats | float, block: Block) -> Floats:
        places: Floats = block.project(flat.point, flat.point_low, axes.T) + origin
        return places

    if (flat.dim, len(flat.columns)) != (2, 3):
        second = min(1, len(flat.columns) - 1)
        axes = np.vstack([flat.basis, flat.normals])[[0, second]]
        return View(("Along the longest axis", "Along the second axis"), partial(along, axes, 0.0))
    east, north, up = flat.compass
    compass = np.eye(3)[list(map(flat.columns.index, flat.compass))]
    if flat.dip < _NEARLY_LEVEL:
        return View((east, north), partial(along, compass[:2], compass[:2] @ flat.point))
    vertical = compass[2]
    level = np.cross(vertical, flat.normal) * np.linalg.det(compass)
    axes = np.array([level / np.linalg.norm(level), vertical])
    places = partial(along, axes, np.array([0, vertical @ flat.point]))
    return View(("Along the face", up), places, "Seen from the positive side")


def _unrolled(shape: "Round") -> View:
    axes = np.eye(len(shape.columns)) if shape.direction is None else frame_about(shape.direction)

    def places(block: Block) -> Floats:
        local = block.project(shape.point, shape.point_low, axes.T).T
        heights = local[-1]
        if shape.kind == "sphere":
            heights = np.degrees(np.arctan2(heights, np.hypot(*local[:2])))
        return np.column_stack([np.degrees(np.arctan2(local[1], local[0])), heights])

    if shape.kind == "sphere":
        return View(("Longitude, °", "Latitude, °"), places)
    return View(("Angle, °", "Along the axis"), places)
