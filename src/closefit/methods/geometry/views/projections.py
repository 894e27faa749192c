"""Where a point of a shape is drawn: a floor in plan, a wall upright, and a bore unrolled."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from closefit.sources import Block
from closefit.types import Floats
from ..result import Flat
from ..rounds.result import Round
from ..rounds.surfaces import frame_about
from ..shape import Shape

_NEARLY_LEVEL = 30


class View(NamedTuple):
    titles: tuple[str, str]
    places: Callable[[Block], Floats]
    note: str = ""


def view_of(shape: Shape) -> View:
    return _unrolled(shape) if isinstance(shape, Round) else _of_flat(shape._locus())


def _of_flat(flat: Flat) -> View:
    def along(frame: Floats, origin: Floats | float, block: Block) -> Floats:
        places: Floats = block.project(flat.point, flat.point_low, frame.T) + origin
        return places

    if (flat.dim, len(flat.columns)) != (2, 3):
        frame = np.vstack([flat.basis, flat.normals])[[0, min(1, len(flat.columns) - 1)]]
        return View(("Along the longest axis", "Along the second axis"), partial(along, frame, 0.0))
    east, north, up = flat.compass
    axes = np.eye(3)[list(map(flat.columns.index, flat.compass))]
    if flat.dip < _NEARLY_LEVEL:
        return View((east, north), partial(along, axes[:2], axes[:2] @ flat.point))
    level = np.cross(axes[2], flat.normal) * np.linalg.det(axes)
    frame = np.array([level / np.linalg.norm(level), axes[2]])
    places = partial(along, frame, np.array([0, axes[2] @ flat.point]))
    return View(("Along the face", up), places, "Seen from the positive side")


def _unrolled(shape: Round) -> View:
    width = len(shape.columns)
    frame = np.eye(width) if shape.direction is None else frame_about(shape.direction)

    def places(block: Block) -> Floats:
        local = block.project(shape.point, shape.point_low, frame.T).T
        heights = local[-1]
        if shape.kind == "sphere":
            heights = np.degrees(np.arctan2(heights, np.hypot(*local[:2])))
        return np.column_stack([np.degrees(np.arctan2(local[1], local[0])), heights])

    is_ball = shape.kind == "sphere"
    return View(
        ("Longitude, °", "Latitude, °") if is_ball else ("Angle, °", "Along the axis"), places
    )
