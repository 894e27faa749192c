"""The summary of `Planes`."""

import numpy as np

from closefit.display.document import Document, Grid, Part
from closefit.display.numbers import fixed, number
from closefit.errors import counted
from closefit.methods.geometry.planes.result import Planes
from closefit.views.summaries.common import MOST_ROWS, describe, first_of


@describe.register
def _(planes: Planes) -> Document:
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
