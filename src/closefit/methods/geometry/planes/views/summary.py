"""The printouts of many planes."""

from typing import TYPE_CHECKING

import numpy as np

from closefit.display import MOST_ROWS, Document, Grid, Part, first_of, fixed, number
from closefit.errors import counted, option
from ...result import Flat

if TYPE_CHECKING:
    from ..result import Planes
    from ..segmentation import Segmentation

_LEVEL = 3


def planes_summary(planes: "Planes") -> Document:
    valid, rms = planes.valid, planes.rms
    names = planes.groups[:MOST_ROWS] if planes.groups else range(min(len(planes), 5))
    rows = [
        [
            str(name),
            f"{planes.counts[i]:,}",
            *(fixed(c, 8) if valid[i] else "-" for c in planes.normals[i]),
            number(rms[i], 4) if valid[i] else "-",
        ]
        for i, name in enumerate(names)
    ]
    header = ["", "points", *(f"normal {name}" for name in planes.columns), "RMS distance"]
    parts: list[Part] = [Grid(header, rows, first_of("Planes", len(rows), len(planes)))]
    if invalid := int(np.count_nonzero(~valid)):
        parts.append(
            f"{counted(invalid, 'defines', 'define')} no plane: too few, collinear or tied."
        )
    return Document(f"Closest planes to {counted(len(planes), 'set')} of points", parts)


def segmentation_summary(found: "Segmentation") -> Document:
    rows = [
        [
            str(i),
            f"{plane.n:,}",
            fixed(plane.dip, 2),
            fixed(plane.dip_direction, 1) if _has_bearing(plane) else "-",
            "-" if np.isnan(plane.lean) else fixed(plane.lean, 1),
            number(plane.rms, 3),
            *(number(c, 9) for c in plane.point),
        ]
        for i, plane in enumerate(found.planes[:MOST_ROWS])
    ]
    header = [
        "label",
        "points",
        "dip, °",
        "toward, °",
        "lean, mm/m",
        "RMS",
        *(f"mean {name}" for name in found.columns),
    ]
    parts: list[Part] = [
        Grid(header, rows, first_of("Planes", len(rows), len(found.planes)))
    ] * bool(rows)
    parts.append(f"On no plane: {counted(int((found.labels < 0).sum()), 'point')}.")
    if found.planes and not found.planes[0].has_north:
        parts.append(f"For bearings, say which column is north, as with {option('axes', 'NEU')}.")
    count = counted(len(found.planes), "plane") if found.planes else "No plane"
    return Document(f"{count} among {counted(len(found.labels), 'point')}", parts)


def attitudes(found: "Segmentation") -> list[str]:
    """Which planes are level, upright and sloping, and the wall that is most out of plumb."""
    leans = {i: p.lean for i, p in enumerate(found.planes) if not np.isnan(p.lean)}
    level = [i for i, plane in enumerate(found.planes) if plane.dip < _LEVEL]
    sloping = [i for i in range(len(found.planes)) if i not in leans and i not in level]
    kinds = {f"Level, to within {_LEVEL}°": level, "Walls": list(leans), "Sloping": sloping}
    sentences = [
        f"{kind}: {'planes' if own[1:] else 'plane'} {', '.join(map(str, own[:MOST_ROWS]))}."
        for kind, own in kinds.items()
        if own
    ]
    if leans:
        most = max(leans, key=lambda i: leans[i])
        sentences.append(f"Of the walls, plane {most} leans most: {fixed(leans[most], 1)} mm/m.")
    return [" ".join(sentences)] * bool(sentences)


def _has_bearing(plane: Flat) -> bool:
    """A floor that is level within its errors has none."""
    return not np.isnan(plane.dip_direction) and plane.slope > 3 * plane.angle_error
