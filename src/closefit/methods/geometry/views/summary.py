"""The summary of a `Flat`."""

import math
from typing import TYPE_CHECKING

import numpy as np

from closefit.display.document import Document, Equations, Grid, Part
from closefit.display.numbers import digits_for, fixed, number, signed_sum, with_error
from closefit.display.wording import MOST_COMPONENTS, MOST_ROWS, first_of, left_out, set_aside, size
from closefit.errors import counted, option
from closefit.types import Floats

if TYPE_CHECKING:
    from ..result import Flat
    from ..rounds.result import Round
    from ..shape import Shape
    from ..zone import Zone


def summary(flat: "Flat") -> Document:
    parts: list[Part] = [*treatment(flat)]
    if flat.dim and len(flat.columns) <= MOST_ROWS and len(flat.normals) <= MOST_COMPONENTS:
        parts.append(Equations(equations(flat)))
    parts += [residual_table(flat), geometry_table(flat), *remarks(flat)]
    return Document(f"Closest {flat.kind} to {size(flat.n, len(flat.columns), 'point')}", parts)


def treatment(flat: "Shape") -> list[str]:
    """What was done about gaps and outliers."""
    how_far = f"{number(flat.farthest, 4)} from the {flat.kind}" if flat.farthest else ""
    aside = set_aside(flat.inliers, flat.dropped, "point", how_far)
    return left_out(flat.dropped, "point") + aside


def residual_table(shape: "Shape") -> Grid:
    figures = {"RMS distance": shape.rms, "sum of squares": shape.sum_squares}
    return Grid(["", ""], [[name, number(x, 10)] for name, x in figures.items()], "Residual")


def equations(flat: "Flat") -> list[str]:
    """One per normal, with the digits to give each distance to a thousandth of the RMS."""
    decimals = digits_for(float(np.abs(flat.point).max()), flat.rms / 1000, least=10)
    rounding = 1e-15 * float(np.abs(flat.point).max())

    def equation(normal: Floats, offset: float) -> str:
        terms = zip(normal, flat.columns, strict=True)
        shown = [f"{fixed(c, decimals)} {name}" for c, name in terms if round(c, decimals)]
        if abs(offset) > rounding:
            shown.append(number(offset, decimals + 1))
        return f"{signed_sum(shown)} = 0"

    return list(map(equation, flat.normals, flat.offsets))


def geometry_table(flat: "Flat") -> Grid:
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


def remarks(flat: "Flat") -> list[str]:
    """How well the flat is known, and how it lies."""
    if not flat.unique:
        notes = [f"This {flat.kind} is not unique: two spreads are tied, so others fit as well."]
    elif flat.spare <= 0 and not flat.sigma:
        notes = [f"The uncertainty is unknown: no point is spare to test the {flat.kind} with."]
    else:
        errors = f"{number(math.hypot(*flat.position_errors), 2)} in position"
        if flat.dim:
            errors += f", and {number(np.degrees(flat.angle_error), 2)}° in orientation"
        notes = [f"Standard errors: {errors}."]
    notes += [flat._dispersion.verdict()] if flat._dispersion else []
    return notes + (attitude(flat) if (flat.dim, len(flat.columns)) == (2, 3) else [])


def attitude(plane: "Flat") -> list[str]:
    (_, north, up), bearing = plane.compass, plane.dip_direction
    lie = f"slope {number(plane.slope)}, dip {number(plane.dip)}°"
    if np.isnan(bearing):
        advice = f" For a bearing, say which column is north, as with {option('axes', 'NEU')}."
        notes = [f"With {up} up: {lie}." + advice * (plane.slope > 1e-15)]
    else:
        notes = [f"With {up} up and {north} north: {lie} toward {fixed(bearing, 2)}°."]
    if not np.isnan(plane.lean):
        tilts = plane.orientation_covariance.diagonal()[plane.columns.index(up)]
        toward = "" if np.isnan(bearing) else f", its top toward {fixed((bearing + 180) % 360, 1)}°"
        notes.append(
            f"As a wall, it leans {with_error(plane.lean, 1000 * tilts**0.5)} mm/m{toward}."
        )
    return notes


def form_sentences(shape: "Shape", width: float, zone: "Zone | None") -> list[str]:
    """The figures of form, which need the points."""
    if shape.kind == "point":
        return []
    narrowest = f" {zone.name} by minimum zone: {number(zone.width)}.{zone.caveat}" if zone else ""
    kept = "" if shape.inliers is None else ", without the outliers"
    return [f"Peak to valley about this {shape.kind}{kept}: {number(width)}.{narrowest}"]


def round_summary(shape: "Round") -> Document:
    parts: list[Part] = [*treatment(shape), round_table(shape)]
    parts.append(residual_table(shape))
    if shape.spare <= 0 and not shape.sigma:
        parts.append(
            f"The uncertainty is unknown: no point is spare to test the {shape.kind} with."
        )
    elif shape.direction is not None:
        error = number(math.degrees(shape.angle_error), 2)
        parts.append(f"The direction has a standard error of {error}°.")
    parts += [shape._dispersion.verdict()] if shape._dispersion else []
    return Document(f"Closest {shape.kind} to {size(shape.n, len(shape.columns), 'point')}", parts)


def round_table(shape: "Round", errors: bool = True) -> Grid:
    def row(name: str, value: float, error: float) -> list[str]:
        return [
            name,
            number(value, digits_for(value, shape.rms / 1000, least=8)),
            number(error, 2),
        ]

    place = "centre" if shape.kind in ("circle", "sphere") else "axis at"
    rows = [
        row("radius", shape.radius, shape.radius_error),
        row("diameter", shape.diameter, 2 * shape.radius_error),
    ]
    if shape.kind == "cone":
        rows.append(row("half angle, °", *np.degrees([shape.half_angle, shape.half_angle_error])))
    rows += map(
        row, (f"{place} {name}" for name in shape.columns), shape.point, shape.position_errors
    )
    if shape.direction is not None:
        rows += [
            [f"direction {name}", fixed(c, 10), ""]
            for name, c in zip(shape.columns, shape.direction, strict=True)
        ]
    kept = slice(2 + errors)
    return Grid(["", "estimate", "std error"][kept], [own[kept] for own in rows], "Geometry")


def zone_summary(zone: "Zone") -> Document:
    shape, width, upper = zone.shape, number(zone.width, 8), number(zone.least_squares_width, 8)
    return Document(
        f"{zone.name} of {counted(shape.n, 'point')} by minimum zone: {width}",
        [
            *treatment(shape),
            f"About the least-squares {shape.kind}, the zone is {upper} wide.{zone.caveat}",
            "The middle of the minimum zone:",
            round_table(zone.round, errors=False)
            if zone.round
            else Equations(equations(zone.flat)),
        ],
    )
