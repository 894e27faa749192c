"""From points to their closest round surface, or to the reason why they have none."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from closefit.display import number
from closefit.engine import column_norms
from closefit.errors import ClosefitError, counted, option, warn
from closefit.runtime.blas import serial_blas
from closefit.sources import Block, Source
from closefit.sources.source import Held
from closefit.types import Floats, Mask
from ...robust import refuse_weights, robust_rows
from ..degeneracy import undetermined
from .descent import Minimum, factor_at
from .estimate import RADIUS, Estimate, estimate_of, principal_tilts, standard_error
from .local import Local
from .search import search
from .surfaces import PARAMETERS, Cone, RoundKind, Surface
from .trimming import inliers_of

_ROUNDINGS = 100
"""Deviations of up to so many roundings of the coordinates are arithmetic, and not scatter."""

_SPARE_FOR_OUTLIERS = 4
"""Two spare points show the noise, and it takes two more for half of the rest to be outliers."""

_RIVAL_LEVEL = 0.99
"""Another minimum is a rival unless the F test of the two sums of squares rejects it so surely."""

_SAME_AXIS = 0.95
"""The cosine of 18°. A minimum whose axis is nearer than that to the best is no other surface."""

_RADIUS_IN_ERRORS = 3
"""A radius of fewer standard errors has a curvature that is not three errors from a flat's."""

_LARGEST_RADIUS = 1e6
"""In spreads of the points. Beyond it, the sagitta keeps only some three digits in float64."""

_AS_FLAT = 1.8
"""A flat fits as well as the round shape if its RMS distance is within this factor."""

_RADIUS_IN_ERRORS_IF_FLAT = 8
"""Where a flat fits as well, noise alone can give a radius of more than three standard errors."""

_LOOSE_AXIS = 0.3
"""An axis with a larger standard error, in radians, is free: three errors are over 50°."""

_SINGULAR = 1e-14
"""Derivatives with a smaller ratio of singular values are dependent, but for rounding."""


class Solution(NamedTuple):
    """The closest round surface.

    Attributes:
        local: The points that were fitted, in their own frame.
        surface: The surface in that frame.
        estimate: The surface in the data's coordinates.
        doubts: A sentence about other surfaces that fit nearly as well, if there are any.
        inliers: Which of the given points a robust fit kept.
    """

    local: Local
    surface: Surface
    estimate: Estimate
    doubts: list[str]
    inliers: Mask | None


def solve(
    source: Source, kind: RoundKind, *, robust: bool, stated: bool, direction: ArrayLike | None
) -> Solution:
    """The least-squares surface for points in memory, or if `robust` for their inliers."""
    with serial_blas():
        local = Local.of(source, kind, stated=stated, direction=direction)
        inliers = None
        if robust:
            block = source.gather()
            inliers = _inliers(source, block, local)
            # Rows with missing values keep their weight, so that they are counted as dropped.
            weights = (inliers | block.incomplete()).astype(float)
            kept = Held(source, replace(block, weights=weights))
            local = Local.of(kept, kind, direction=direction)

        best, minima = search(kind, local.points, local.roots, local.nominal)
        rivals = _rivals(local, best, minima)
        surface, factor = best
        if isinstance(surface, Cone) and surface.tapers:
            surface = surface.canonical()
            factor = factor_at(surface, local.points, local.roots)
        estimate = estimate_of(local, surface, factor)
        _require_radius(local, surface, estimate)
        _require_fixed(local, Minimum(surface, factor), estimate)

        doubts = []
        if rivals:
            others = [estimate_of(local, rival, factor) for rival in rivals]
            estimate = _spanning(estimate, others)
            doubts.append(_doubt(kind, others))
            warn(doubts[0])
    return Solution(local, surface, estimate, doubts, inliers)


def _inliers(source: Source, block: Block, local: Local) -> Mask:
    """Which rows lie on one surface. Those of a circle in space have to lie in a plane first."""
    refuse_weights(block)
    parameters = PARAMETERS[local.kind]
    least = parameters + _SPARE_FOR_OUTLIERS
    inliers: Mask = ~block.incomplete()
    if inliers.sum() < least:
        raise ClosefitError(
            f"{counted(inliers.sum(), 'point')} cannot show outliers. Give {least} or more."
        )
    if local.is_circle_in_space:
        inliers = robust_rows(source, 2, bounded=False).mask
        local = Local.of(Held(source, block.take(inliers)), local.kind)
    on_surface = inliers_of(local.kind, local.points, parameters, _ROUNDINGS * local.rounding)
    inliers[np.flatnonzero(inliers)] = on_surface
    return inliers


def _require_radius(local: Local, surface: Surface, estimate: Estimate) -> None:
    """Refuses points whose curvature is lost in their scatter."""
    kind = local.kind
    advice = "Fit a flat, or measure more of the way round"
    radius = abs(estimate.radius)
    error = standard_error(estimate.error_root, RADIUS)
    if error > radius / _RADIUS_IN_ERRORS or surface.radius > _LARGEST_RADIUS:
        raise undetermined(kind, "within their scatter, the points show no radius", advice)
    # A ring of points lies on any number of spheres and cones.
    rms_of_flat = local.flat.spreads[len(local.points) - 1]
    is_as_flat = rms_of_flat < _AS_FLAT * estimate.rms
    if is_as_flat and (kind == "cone" or error > radius / _RADIUS_IN_ERRORS_IF_FLAT):
        raise undetermined(kind, "within their scatter, a flat fits the points as well", advice)


def _require_fixed(local: Local, minimum: Minimum, estimate: Estimate) -> None:
    """Refuses points that leave the axis, or any combination of the parameters, free."""
    is_loose = False
    if estimate.direction is not None:
        _, tilt_errors = principal_tilts(estimate.error_root)
        is_loose = tilt_errors.max() > _LOOSE_AXIS
    derivatives = minimum.factor[:-1, :-1]
    singular = np.linalg.svd(derivatives / column_norms(derivatives).max(), compute_uv=False)
    rounding = local.rounding / (1 + minimum.surface.radius) ** 2
    if is_loose or singular[-1] < max(rounding, _SINGULAR):
        advice = "Measure at more heights, and more of the way round"
        raise undetermined(local.kind, f"other {local.kind}s fit these points as well", advice)


def _rivals(local: Local, best: Minimum, minima: list[Minimum]) -> list[Cone]:
    """The surfaces about other axes that fit nearly as well as the best.

    Two rings of four points lie on several cylinders, and noise picks one.
    """
    if not isinstance(best.surface, Cone):
        return []
    spare = max(local.spare, 1)
    ratio_by_chance = math.sqrt(scipy.special.fdtri(spare, spare, _RIVAL_LEVEL))
    limit = (best.misfit + _ROUNDINGS * local.rounding) * ratio_by_chance
    close = [each.surface for each in minima if each.misfit < limit]
    cones = [surface.canonical() for surface in close if isinstance(surface, Cone)]
    return [cone for cone in cones if abs(cone.axis @ best.surface.axis) < _SAME_AXIS]


def _spanning(estimate: Estimate, rivals: list[Estimate]) -> Estimate:
    """The estimate with errors so wide that each rival is within two of them."""

    def parameters(each: Estimate) -> Floats:
        assert each.direction is not None
        return np.hstack([each.point, each.direction, each.radius, each.half_angle])

    steps = [(parameters(rival) - parameters(estimate)) / 2 for rival in rivals]
    return estimate._replace(error_root=np.vstack([estimate.error_root, *steps]))


def _doubt(kind: RoundKind, rivals: list[Estimate]) -> str:
    radii = " and ".join(dict.fromkeys(number(rival.radius, 4) for rival in rivals))
    return (
        f"Other {kind}s fit nearly as well, with other axes and a radius of {radii}, "
        f"and the errors allow for that. Measure more points, or give {option('direction', '…')}."
    )
