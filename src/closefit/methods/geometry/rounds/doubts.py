"""Points that determine no round shape, or more than one."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from closefit.display import number
from closefit.engine import column_norms
from closefit.errors import option, warn
from ..degeneracy import undetermined
from .descent import SINGULAR, Minimum
from .local import Local

if TYPE_CHECKING:
    from .result import Round

_RADIUS_IN_ERRORS = 3  # with fewer, the curvature is not three standard errors from a flat's
_LARGEST_RADIUS = 1e6  # in spreads: beyond it, the sagitta keeps only some three digits in float64
_AS_FLAT = 1.8  # a flat fits as well as the round shape if its RMS is within this factor
_RADIUS_IN_ERRORS_IF_FLAT = 8  # as noise alone can then give a radius of more than three errors
_LOOSE_AXIS = 0.3  # radians: an axis is free if three standard errors are over 50°


def require_determined(shape: "Round", local: Local, minimum: Minimum) -> None:
    """Refuses points that leave the radius, the axis or any combination of parameters free."""
    kind = shape.kind
    radius = abs(shape.radius)
    advice = "Fit a flat, or measure more of the way round"
    if shape.radius_error > radius / _RADIUS_IN_ERRORS or minimum.surface.radius > _LARGEST_RADIUS:
        raise undetermined(kind, "within their scatter, the points show no radius", advice)

    # A ring of points lies on any number of spheres and cones.
    is_as_flat = local.flat.spreads[len(local.points) - 1] < _AS_FLAT * shape.rms
    if is_as_flat and (kind == "cone" or shape.radius_error > radius / _RADIUS_IN_ERRORS_IF_FLAT):
        raise undetermined(kind, "within their scatter, a flat fits the points as well", advice)

    is_loose = shape.direction is not None and shape.angle_error > _LOOSE_AXIS
    derivatives = minimum.factor[:-1, :-1]
    singular = np.linalg.svd(derivatives / column_norms(derivatives).max(), compute_uv=False)
    rounding = local.rounding / (1 + minimum.surface.radius) ** 2
    if is_loose or singular[-1] < max(rounding, SINGULAR):
        advice = "Measure at more heights, and more of the way round"
        raise undetermined(kind, f"other {kind}s fit these points as well", advice)


def allowing_for(rivals: list["Round"], shape: "Round") -> "Round":
    """The shape with a warning, and with errors so wide that each rival is within two of them."""
    radii = " and ".join(dict.fromkeys(number(rival.radius, 4) for rival in rivals))
    doubt = (
        f"Other {shape.kind}s fit nearly as well, with other axes and a radius of {radii}, "
        f"and the errors allow for that. Measure more points, or give {option('direction', '…')}."
    )
    warn(doubt)
    own, *others = (np.r_[s.point, s._axis, s.radius, s.half_angle] for s in (shape, *rivals))
    error_root = np.vstack([shape.error_root, np.subtract(others, own) / 2])
    return replace(shape, error_root=error_root, notes=(*shape.notes, doubt))
