"""The frame in which round shapes are sought, and the way back from it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from closefit.engine import column_norms, nonzero, orient, two_sum
from closefit.errors import ClosefitError, counted, listing, option
from closefit.inference.dispersion import Dispersion
from closefit.sources import Source
from closefit.types import EPSILON, Floats
from ...checks import unit_vectors
from ..fit import closest_flat
from ..result import Flat
from .result import PARAMETERS, Round
from .surfaces import Sphere, Surface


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
            raise undetermined(
                kind,
                f"there are {counted(len(block), 'point')}",
                f"Give {PARAMETERS[kind]} or more",
            )
        flat, span = closest_flat(source, 0, stated), 2 if kind == "circle" else 3
        sizes = np.abs(flat.point) + flat.spreads[0]
        rounding = float(sizes @ np.maximum(source.schema.epsilon, EPSILON))
        if (rank := int(np.count_nonzero(flat.spreads > rounding))) < span:
            lie = ["all in one place", "collinear", "coplanar"][rank]
            raise undetermined(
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


def undetermined(kind: str, reason: str, advice: str) -> ClosefitError:
    return ClosefitError(f"cannot fit a {kind}: {reason}. {advice}.")
