"""The summary of a `Flat`."""

import numpy as np

from closefit.methods.flat.model import Flat
from closefit.types import Floats
from closefit.views.document import Document, Equations, Grid, Part
from closefit.views.numbers import digits_for, fixed, number, signed_sum
from closefit.views.summaries.common import (
    MOST_COMPONENTS,
    MOST_ROWS,
    describe,
    first_of,
    left_out,
    size,
)


@describe.register
def _(flat: Flat) -> Document:
    parts: list[Part] = [*left_out(flat.dropped, "point")]
    if flat.dim and len(flat.columns) <= MOST_ROWS and len(flat.normals) <= MOST_COMPONENTS:
        parts.append(Equations(equations(flat)))
    parts += [residual_table(flat), geometry_table(flat), *remarks(flat)]
    return Document(f"Closest {flat.kind} to {size(flat.n, len(flat.columns), 'point')}", parts)


def equations(flat: Flat) -> list[str]:
    """One per normal, with the digits to give each distance to a thousandth of the RMS."""
    decimals = digits_for(float(np.abs(flat.point).max()), flat.rms / 1000, least=10)

    def equation(normal: Floats, offset: float) -> str:
        terms = zip(normal, flat.columns, strict=True)
        shown = [f"{fixed(c, decimals)} {name}" for c, name in terms if round(c, decimals)]
        return signed_sum([*shown, number(offset, decimals + 1)] if offset else shown) + " = 0"

    return list(map(equation, flat.normals, flat.offsets))


def residual_table(flat: Flat) -> Grid:
    """How far the points are from the flat."""
    rows = [
        ["RMS distance", number(flat.rms, 10)],
        ["sum of squares", number(flat.sum_squares, 10)],
    ]
    return Grid(["", ""], rows, "Residual")


def geometry_table(flat: Flat) -> Grid:
    """The point, and the direction or normal where there is one."""
    vectors = {}
    if flat.dim == 1:
        vectors["direction"] = flat.direction
    if len(flat.normals) == 1 and flat.dim:
        vectors["normal"] = flat.normal
    if not vectors:
        vectors = {f"axis {j}": axis for j, axis in enumerate(flat.basis[:MOST_COMPONENTS], 1)}
    rows = [
        [
            name,
            number(flat.point[j], digits_for(flat.point[j], flat.rms / 1000, least=10)),
            *(fixed(vector[j], 10) for vector in vectors.values()),
        ]
        for j, name in enumerate(flat.columns[:MOST_ROWS])
    ]
    return Grid(["", "point", *vectors], rows, first_of("Geometry", len(rows), len(flat.columns)))


def remarks(flat: Flat) -> list[str]:
    """What the numbers alone would hide."""
    if flat.unique:
        return []
    return [f"This {flat.kind} is not unique: two spreads are tied, so others fit just as well."]
