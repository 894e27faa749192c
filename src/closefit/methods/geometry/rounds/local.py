"""The frame in which round shapes are sought: the points' own principal axes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from closefit.errors import ClosefitError, counted
from closefit.sources import Source
from closefit.types import EPSILON, Floats
from ...checks import unit_vectors
from ..coordinates import require_coordinates
from ..degeneracy import arrangement, undetermined
from ..result import Flat, closest_flat
from .surfaces import PARAMETERS, RoundKind


@dataclass(frozen=True)
class Local:
    """Points along their principal axes, in units of their largest spread.

    Attributes:
        flat: The closest point. Its normals are the principal axes.
        points: (2 or 3, n) The points as columns. A circle's lack the axis across its plane.
        roots: (n,) The square roots of the weights over their mean, if there are weights.
        rounding: The error that storing a point may have added.
        nominal: The direction near which the axis is sought, if one was given.
    """

    kind: RoundKind
    flat: Flat
    points: Floats
    roots: Floats | None
    rounding: float
    nominal: Floats | None

    @classmethod
    def of(
        cls, source: Source, kind: RoundKind, direction: ArrayLike | None, stated: bool = False
    ) -> Self:
        """The frame of points in memory. It refuses points that cannot determine the shape."""
        block = source.gather().usable()
        span = 2 if kind == "circle" else 3
        require_coordinates(source, f"a {kind}", least=span)
        if len(block) < PARAMETERS[kind]:
            reason = f"there are {counted(len(block), 'point')}"
            raise undetermined(kind, reason, f"Give {PARAMETERS[kind]} or more")

        flat = closest_flat(source, 0, stated)
        unit = flat.spreads[0]
        rounding = float((np.abs(flat.point) + unit) @ np.maximum(source.schema.epsilon, EPSILON))
        rank = int(np.count_nonzero(flat.spreads > rounding))
        if rank < span:
            advice = "Fit a flat or a circle" if rank == 2 else "Fit a line"
            raise undetermined(kind, f"the points are {arrangement(rank)}", advice)

        points = flat.normals[:span] / unit @ block.minus(flat.point, flat.point_low).T
        roots = nominal = None
        if block.weights is not None:
            roots = np.sqrt(block.weights * (flat.n / block.weights.sum()))
        if direction is not None:
            vector = unit_vectors(direction, flat.columns).ravel()
            width = len(flat.columns)
            if vector.size != width:
                raise ClosefitError(f"a nominal axis is one direction. Give {width} numbers.")
            nominal = flat.normals @ vector
        return cls(kind, flat, points, roots, rounding / unit, nominal)

    @property
    def axes(self) -> Floats:
        return self.flat.normals[: len(self.points)]

    @property
    def unit(self) -> float:
        return float(self.flat.spreads[0])

    @property
    def spare(self) -> float:
        return self.flat.n - PARAMETERS[self.kind]

    @property
    def is_circle_in_space(self) -> bool:
        return len(self.points) < len(self.flat.columns)
