"""A round surface in the data's own coordinates, with its errors.

The errors are kept as an "error root": each row is one independent standard error, as the move
that it makes in the point (m columns), the direction (m), the radius and the half angle.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from closefit.engine import column_norms, nonzero, orient, two_sum
from closefit.inference.dispersion import Dispersion
from closefit.types import Floats
from .descent import misfit_of
from .surfaces import REACH, SHIFTS, TAPER, TILTS, Cone, Surface

if TYPE_CHECKING:
    from ..result import Flat
    from .local import Local

# The last two columns of an error root.
RADIUS = -2
HALF_ANGLE = -1


class Estimate(NamedTuple):
    """The fields of a `Round` that a surface determines."""

    point: Floats
    point_low: Floats
    radius: float
    direction: Floats | None
    half_angle: float
    rms: float
    error_root: Floats


def direction_columns(width: int) -> slice:
    """Where the direction is in an error root, in a space of `width` dimensions."""
    return slice(width, 2 * width)


def standard_error(error_root: Floats, column: int) -> float:
    return math.hypot(*error_root[:, column])


def principal_tilts(error_root: Floats) -> tuple[Floats, Floats]:
    """The two axes toward which a direction in space tilts independently, and each one's error."""
    tilts = error_root[:, direction_columns(3)]
    _, errors, axes = np.linalg.svd(np.nan_to_num(tilts))
    if not np.isfinite(tilts).all():
        return axes[:2], np.full(2, math.nan)
    return axes[:2], errors[:2]


def estimate_of(local: "Local", surface: Surface, factor: Floats) -> Estimate:
    """Takes a surface out of the local frame. `factor` is `factor_at` that surface."""
    flat = local.flat
    unit = flat.spreads[0]
    axes = flat.normals[: len(local.points)]
    rms = float(misfit_of(factor) * unit / math.sqrt(flat.n))
    steps = _independent_steps(factor) * (_noise(local, rms) / unit)

    if isinstance(surface, Cone):
        half_angle = surface.half_angle
        direction, error_root = _axis_and_errors(surface, steps, axes, unit)
    else:
        half_angle = 0.0
        direction = None
        error_root = _sphere_errors(steps, axes, unit)
    if local.is_circle_in_space:
        direction = flat.normals[-1]
        error_root = np.vstack([error_root, _errors_of_plane(flat, surface.point * unit)])

    point, point_low = two_sum(flat.point, flat.point_low + surface.point @ axes * unit)
    radius = float(surface.radius * unit)
    return Estimate(point, point_low, radius, direction, half_angle, rms, error_root)


def _noise(local: "Local", rms: float) -> float:
    """The standard deviation of a point of mean weight, or NaN if nothing tells it."""
    noise = math.nan
    if local.spare > 0:
        noise = rms * math.sqrt(local.flat.n / local.spare)
    sigma = local.flat.sigma
    if sigma:
        return sigma * Dispersion((noise / sigma) ** 2, local.spare).widening
    return noise


def _independent_steps(factor: Floats) -> Floats:
    """(p, p) Rows that each move the parameters by one standard error, for a noise of 1."""
    norms = nonzero(column_norms(factor)[:-1])
    steps: Floats = np.linalg.pinv(factor[:-1, :-1] / norms, rcond=0).T / norms
    return steps


def _empty_error_root(rows: int, width: int) -> Floats:
    return np.zeros((rows, 2 * width + 2))


def _sphere_errors(steps: Floats, axes: Floats, unit: float) -> Floats:
    width = axes.shape[1]
    errors = _empty_error_root(len(steps), width)
    errors[:, :width] = steps[:, :-1] @ axes * unit
    errors[:, RADIUS] = steps[:, -1] * unit
    return errors


def _axis_and_errors(cone: Cone, steps: Floats, axes: Floats, unit: float) -> tuple[Floats, Floats]:
    frame = cone.frame @ axes
    across = frame[:2]
    direction = frame[2] if cone.tapers else orient(frame[2:].copy())[0]
    sign = float(direction @ (cone.axis @ axes))

    errors = _empty_error_root(len(steps), 3)
    errors[:, :3] = steps[:, SHIFTS] @ across * unit
    errors[:, direction_columns(3)] = steps[:, TILTS] @ across * sign
    if cone.tapers:
        errors[:, HALF_ANGLE] = steps[:, TAPER]
    # The derivative of radius = reach / cos(half angle).
    growth = steps[:, REACH] + cone.radius * math.sin(cone.half_angle) * errors[:, HALF_ANGLE]
    errors[:, RADIUS] = growth / math.cos(cone.half_angle) * unit
    return direction, errors


def _errors_of_plane(flat: "Flat", centre: Floats) -> Floats:
    """What a circle inherits from its plane's two tilts and one shift, at a `centre` in it."""
    plane = replace(flat, basis=flat.normals[:2], normals=flat.normals[2:])
    tilts = plane.tilt_errors[0]
    errors = _empty_error_root(3, 3)
    errors[:, :3] = np.outer([*tilts * centre, *plane.position_errors], plane.normal)
    errors[:2, direction_columns(3)] = -tilts[:, None] * plane.basis
    return errors
