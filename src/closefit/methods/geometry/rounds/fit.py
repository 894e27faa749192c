"""Round shapes by least perpendicular distance, with no start value."""

import math
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import scipy
from numpy.typing import ArrayLike

from closefit.display import number
from closefit.engine import column_norms, nonzero, orient, two_sum
from closefit.errors import ClosefitError, counted, listing, option, warn
from closefit.runtime.blas import serial_blas
from closefit.sources import Block, Source
from closefit.sources.source import Held
from closefit.types import EPSILON, Columns, Data, Floats, Mask
from ...checks import unit_vectors
from ...robust import refuse_weights, robust_rows
from ...stated_errors import Dispersion
from ..fit import closest_flat, open_points
from ..result import Flat
from .descent import factor_at, misfit
from .result import PARAMETERS, Round
from .starts import closest
from .surfaces import Cone, Sphere, Surface
from .trimming import inliers_of


def fit_circle(
    points: Data,
    *,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
    robust: bool = False,
) -> Round:
    """The closest circle, in a plane or in space. The arguments are those of `fit_flat`.

    In space it is fitted in the points' closest plane. Round shapes hold their points in memory.

    Returns:
        The circle, with its uncertainty.

    Raises:
        ClosefitError: If the points do not determine one, as on a line.

    Examples:
        >>> round(cf.fit_circle([[5, 0], [3, 4], [0, 5], [-4, 3]]).radius, 6)
        5.0
    """
    source = open_points(points, columns, exclude, weights, missing, sigma, least=2)
    return round_of(source, "circle", robust, sigma is not None)


def fit_sphere(
    points: Data,
    *,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
    robust: bool = False,
) -> Round:
    """The closest sphere. The arguments are those of `fit_flat`.

    Returns:
        The sphere, with its uncertainty.

    Raises:
        ClosefitError: If the points do not determine one, as in a plane.

    Examples:
        >>> points = [[3, 0, 0], [0, 3, 0], [0, 0, 3], [1, 2, 2], [-2, 1, 2]]
        >>> round(cf.fit_sphere(points).radius, 6)
        3.0
    """
    source = open_points(points, columns, exclude, weights, missing, sigma, least=3)
    return round_of(source, "sphere", robust, sigma is not None)


def fit_cylinder(
    points: Data,
    *,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
    robust: bool = False,
    direction: ArrayLike | None = None,
) -> Round:
    """The closest cylinder. A nominal `direction` picks one of several that fit a few points alike.

    The other arguments are those of `fit_flat`.

    Returns:
        The cylinder, with its uncertainty.

    Raises:
        ClosefitError: If the points show no radius, or leave the axis free.

    Examples:
        >>> bore = [[2 * np.cos(t), 2 * np.sin(t), t / 5] for t in range(40)]
        >>> round(cf.fit_cylinder(bore).radius, 6)
        2.0
    """
    source = open_points(points, columns, exclude, weights, missing, sigma, least=3)
    return round_of(source, "cylinder", robust, sigma is not None, direction)


def fit_cone(
    points: Data,
    *,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
    robust: bool = False,
    direction: ArrayLike | None = None,
) -> Round:
    """The closest cone. A nominal `direction` picks one of several that fit a few points alike.

    The other arguments are those of `fit_flat`.

    Returns:
        The cone, with its uncertainty.

    Raises:
        ClosefitError: If the points show no radius, or leave the axis free.

    Examples:
        >>> taper = [[t * np.cos(t), t * np.sin(t), 3 * t] for t in range(10, 60)]
        >>> abs(cf.fit_cone(taper).direction).round(6)
        array([0., 0., 1.])
    """
    source = open_points(points, columns, exclude, weights, missing, sigma, least=3)
    return round_of(source, "cone", robust, sigma is not None, direction)


@dataclass(frozen=True)
class Local:
    """Points along their own components, as columns of about unit size.

    Attributes:
        flat: Their closest flat, which has their mean and their spreads.
        points: Without the last coordinate, for a circle in space.
        roots: Those of their weights, over the mean weight.
        rounding: The error that storing them may have added.
        nominal: The direction near which the axis is sought, if one was given.
    """

    kind: str
    flat: Flat
    points: Floats
    roots: Floats | None
    rounding: float
    nominal: Floats | None

    @classmethod
    def of(
        cls, source: Source, kind: str, stated: bool = False, direction: ArrayLike | None = None
    ) -> Self:
        """Refuses points that cannot determine the shape. The source is held in memory."""
        block, width = source.gather().usable(), len(source.columns)
        if width != 3 and (kind, width) != ("circle", 2):
            raise ClosefitError(
                f"a {kind} needs {'2 or ' * (kind == 'circle')}3 coordinates, not "
                f"{listing(source.columns)}. Choose them with {option('columns', '…')}."
            )
        if len(block) < PARAMETERS[kind]:
            raise _undetermined(
                kind,
                f"there are {counted(len(block), 'point')}",
                f"Give {PARAMETERS[kind]} or more",
            )
        flat, span = closest_flat(source, 0, stated), 2 if kind == "circle" else 3
        sizes = np.abs(flat.point) + flat.spreads[0]
        rounding = float(sizes @ np.maximum(source.schema.epsilon, EPSILON))
        if (rank := int(np.count_nonzero(flat.spreads > rounding))) < span:
            lie = ["all in one place", "collinear", "coplanar"][rank]
            raise _undetermined(
                kind,
                f"the points are {lie}",
                "Fit a flat or a circle" if rank > 1 else "Fit a line",
            )
        points = flat.normals[:span] / flat.spreads[0] @ block.minus(flat.point, flat.point_low).T
        nominal = None
        if direction is not None:
            if (unit := unit_vectors(direction, flat.columns).ravel()).size != width:
                raise ClosefitError(f"a nominal axis is one direction. Give {width} numbers.")
            nominal = flat.normals @ unit
        weights = block.weights
        roots = None if weights is None else np.sqrt(weights * (flat.n / weights.sum()))
        return cls(kind, flat, points, roots, rounding / flat.spreads[0], nominal)

    def result(self, surface: Surface, factor: Floats) -> Round:
        """A surface and the factor there, in the data's own terms."""
        flat, unit, span = self.flat, self.flat.spreads[0], len(self.points)
        width, axes, spare = len(flat.point), flat.normals[:span], flat.n - PARAMETERS[self.kind]
        rms = float(np.linalg.norm(factor[:, -1]) * unit / math.sqrt(flat.n))
        noise = rms * math.sqrt(flat.n / spare) if spare > 0 else math.nan
        if flat.sigma:
            noise = flat.sigma * Dispersion((noise / flat.sigma) ** 2, spare).widening
        steps = (
            np.linalg.pinv(factor[:-1, :-1] / (norms := nonzero(column_norms(factor)[:-1])), 0).T
            / norms
            * (noise / unit)
        )
        errors, direction, half_angle = np.zeros((len(steps), 2 * width + 2)), None, 0.0
        if isinstance(surface, Sphere):
            errors[:, :width], errors[:, -2] = steps[:, :span] @ axes * unit, steps[:, -1] * unit
        else:
            (across, direction), half_angle = (
                np.split(surface.frame @ axes, [2]),
                surface.half_angle,
            )
            direction = direction[0] if surface.tapers else orient(direction.copy())[0]
            sign = float(direction @ (surface.frame[2] @ axes))
            errors[:, :3], errors[:, 3:6] = (
                steps[:, :2] @ across * unit,
                steps[:, 2:4] @ across * sign,
            )
            errors[:, -1] = steps[:, -1] * surface.tapers
            growth = steps[:, 4] + surface.radius * math.sin(half_angle) * errors[:, -1]
            errors[:, -2] = growth / math.cos(half_angle) * unit
        if span < width:
            direction, errors = (
                flat.normals[-1],
                np.vstack([errors, self._out_of_plane(surface.point * unit)]),
            )
        point, low = two_sum(flat.point, flat.point_low + surface.point @ axes * unit)
        size = float(surface.radius * unit), direction, half_angle, rms, errors
        return Round(
            self.kind,
            flat.columns,
            flat.n,
            flat.dropped,
            point,
            low,
            *size,
            sigma=flat.sigma,
            notes=flat.notes,
        )

    def _out_of_plane(self, centre: Floats) -> Floats:
        """The errors that the closest plane passes on to a circle in it."""
        plane = replace(self.flat, basis=self.flat.normals[:2], normals=self.flat.normals[2:])
        tilts, errors = plane.tilt_errors[0], np.zeros((3, 8))
        errors[:, :3] = np.outer([*tilts * centre, *plane.position_errors], plane.normal)
        errors[:2, 3:6] = -tilts[:, None] * plane.basis
        return errors


def round_of(
    source: Source,
    kind: str,
    robust: bool,
    stated: bool = False,
    direction: ArrayLike | None = None,
) -> Round:
    """The fit, for rows that have been chosen."""
    source = Held(source, block := source.gather())
    with serial_blas():
        local = Local.of(source, kind, stated, direction)
        if not robust:
            return determined(local, *best_surface(local))
        inliers = _inliers(source, block, local)
        kept = Held(source, replace(block, weights=1.0 * (inliers | block.incomplete())))
        local = Local.of(kept, kind, direction=direction)
        found = determined(local, *best_surface(local))
    farthest = np.fmax.reduce(found._distances(block.take(~inliers)), initial=0.0)
    return replace(found, inliers=inliers, farthest=float(farthest))


def best_surface(local: Local) -> tuple[Surface, Floats, list[Cone]]:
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
    warn(
        doubt
        := f"Other {found.kind}s fit nearly as well, with other axes and a radius of {radii}, "
        f"and the errors allow for that. Measure more points, or give {option('direction', '…')}."
    )
    own, *others = (np.hstack([r.point, r._axis, r.radius, r.half_angle]) for r in (found, *rivals))
    errors = np.vstack([found.error_root, np.subtract(others, own) / 2])
    return replace(found, error_root=errors, notes=(*found.notes, doubt))


def determined(local: Local, surface: Surface, factor: Floats, rivals: list[Cone]) -> Round:
    """The result, unless the points leave some of its parameters free."""
    kind, derivatives = local.kind, factor[:-1, :-1]
    singular = np.linalg.svd(derivatives / column_norms(derivatives).max(), compute_uv=False)
    found = local.result(surface, factor)
    flatter = "Fit a flat, or measure more of the way round"
    if found.radius_error > abs(found.radius) / 3 or surface.radius > 1e6:
        raise _undetermined(kind, "within their scatter, the points show no radius", flatter)
    # A ring of points lies on any number of spheres and cones.
    flat = local.flat.spreads[len(local.points) - 1] < 1.8 * found.rms
    if flat and (kind == "cone" or found.radius_error > abs(found.radius) / 8):
        raise _undetermined(kind, "within their scatter, a flat fits the points as well", flatter)
    loose = found.direction is not None and found.angle_error > 0.3
    if loose or singular[-1] < max(local.rounding / (1 + surface.radius) ** 2, 1e-14):
        advice = "Measure at more heights, and more of the way round"
        raise _undetermined(kind, f"other {kind}s fit these points as well", advice)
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


def _undetermined(kind: str, reason: str, advice: str) -> ClosefitError:
    return ClosefitError(f"cannot fit a {kind}: {reason}. {advice}.")
