"""From points to their closest round shape, or to the reason why they have none."""

import math
from dataclasses import replace
from typing import NamedTuple, cast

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
from .descent import factor_at, misfit
from .local import Local, undetermined
from .result import PARAMETERS, Round
from .starts import closest
from .surfaces import Cone, Surface
from .trimming import inliers_of


class RoundFit(NamedTuple):
    """A fit, with the points that it was made from and its surface in their frame."""

    shape: Round
    local: Local
    surface: Surface


def solve(
    source: Source,
    kind: str,
    robust: bool,
    stated: bool = False,
    direction: ArrayLike | None = None,
) -> RoundFit:
    """The fit, for rows that have been chosen."""
    source = Held(source, block := source.gather())
    with serial_blas():
        local = Local.of(source, kind, stated, direction)
        if robust:
            inliers = _inliers(source, block, local)
            kept = Held(source, replace(block, weights=1.0 * (inliers | block.incomplete())))
            local = Local.of(kept, kind, direction=direction)
        surface, factor, rivals = _best_surface(local)
        found = _determined(local, surface, factor, rivals)
    if robust:
        farthest = np.fmax.reduce(found._distances(block.take(~inliers)), initial=0.0)
        found = replace(found, inliers=inliers, farthest=float(farthest))
    return RoundFit(found, local, surface)


def _best_surface(local: Local) -> tuple[Surface, Floats, list[Cone]]:
    """The closest surface, the factor there, and any others that fit nearly as well."""
    (surface, factor), *others = closest(local.kind, local.points, local.roots, local.nominal)
    if not isinstance(surface, Cone):
        return surface, factor, []
    spare, least = max(local.flat.n - PARAMETERS[local.kind], 1), misfit((surface, factor))
    limit = (least + 100 * local.rounding) * math.sqrt(scipy.special.fdtri(spare, spare, 0.99))
    close = (cast(Cone, each[0]).upright() for each in others if misfit(each) < limit)
    rivals = [cone for cone in close if abs(cone.frame[2] @ surface.frame[2]) < 0.95]
    if surface.tapers:
        factor = factor_at(surface := surface.upright(), local.points, local.roots)
    return surface, factor, rivals


def _doubting(found: Round, rivals: list[Round]) -> Round:
    """Two rings of four points lie on several cylinders, and noise picks one."""
    if not rivals:
        return found
    radii = " and ".join(dict.fromkeys(number(each.radius, 4) for each in rivals))
    doubt = (
        f"Other {found.kind}s fit nearly as well, with other axes and a radius of {radii}, "
        f"and the errors allow for that. Measure more points, or give {option('direction', '…')}."
    )
    warn(doubt)
    own, *others = (np.hstack([r.point, r._axis, r.radius, r.half_angle]) for r in (found, *rivals))
    errors = np.vstack([found.error_root, np.subtract(others, own) / 2])
    return replace(found, error_root=errors, notes=(*found.notes, doubt))


def _determined(local: Local, surface: Surface, factor: Floats, rivals: list[Cone]) -> Round:
    """The result, unless the points leave some of its parameters free."""
    kind, derivatives = local.kind, factor[:-1, :-1]
    singular = np.linalg.svd(derivatives / column_norms(derivatives).max(), compute_uv=False)
    found = local.result(surface, factor)
    flatter = "Fit a flat, or measure more of the way round"
    if found.radius_error > abs(found.radius) / 3 or surface.radius > 1e6:
        raise undetermined(kind, "within their scatter, the points show no radius", flatter)
    # A ring of points lies on any number of spheres and cones.
    flat = local.flat.spreads[len(local.points) - 1] < 1.8 * found.rms
    if flat and (kind == "cone" or found.radius_error > abs(found.radius) / 8):
        raise undetermined(kind, "within their scatter, a flat fits the points as well", flatter)
    loose = found.direction is not None and found.angle_error > 0.3
    if loose or singular[-1] < max(local.rounding / (1 + surface.radius) ** 2, 1e-14):
        advice = "Measure at more heights, and more of the way round"
        raise undetermined(kind, f"other {kind}s fit these points as well", advice)
    return _doubting(found, [local.result(rival, factor) for rival in rivals])


def _inliers(source: Source, block: Block, local: Local) -> Mask:
    """A circle in space has to lie in a plane first."""
    least = PARAMETERS[local.kind] + 4
    refuse_weights(block)
    inliers: Mask = ~block.incomplete()
    if inliers.sum() < least:
        raise ClosefitError(
            f"{counted(inliers.sum(), 'point')} cannot show outliers. Give {least} or more."
        )
    if len(local.points) < len(source.columns):
        inliers = robust_rows(source, 2, bounded=False).mask
        local = Local.of(Held(source, block.take(inliers)), local.kind)
    inliers[np.flatnonzero(inliers)] = inliers_of(
        local.kind, local.points, PARAMETERS[local.kind], 100 * local.rounding
    )
    return inliers
