"""The frame in which round shapes are sought: the points' own principal axes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from closefit.errors import ClosefitError, counted, listing, option
from closefit.sources import Source
from closefit.types import EPSILON, Floats
from ...checks import unit_vectors
from ..degeneracy import arrangement, undetermined
from ..result import Flat, closest_flat
from .surfaces import PARAMETERS, RoundKind, dimensions_of


@dataclass(frozen=True)
class Local:
    """Points along their principal axes, in units of their largest spread.

    Attributes:
        kind: The shape that is sought.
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
        cls,
        source: Source,
        kind: RoundKind,
        *,
        stated: bool = False,
        direction: ArrayLike | None = None,
    ) -> Self:
        """The frame of points in memory. It refuses points that cannot determine the shape."""
        block = source.gather().usable()
        _require_columns(source, kind)
        if len(block) < PARAMETERS[kind]:
            reason = f"there are {counted(len(block), 'point')}"
            raise undetermined(kind, reason, f"Give {PARAMETERS[kind]} or more")

        flat = closest_flat(source, 0, stated)
        unit = flat.spreads[0]
        rounding = float((np.abs(flat.point) + unit) @ np.maximum(source.schema.epsilon, EPSILON))
        rank = int(np.count_nonzero(flat.spreads > rounding))
        if rank < dimensions_of(kind):
            advice = "Fit a flat or a circle" if rank == 2 else "Fit a line"
            raise undetermined(kind, f"the points are {arrangement(rank)}", advice)

        axes = flat.normals[: dimensions_of(kind)]
        roots = None
        if block.weights is not None:
            roots = np.sqrt(block.weights * (flat.n / block.weights.sum()))
        return cls(
            kind=kind,
            flat=flat,
            points=axes / unit @ block.minus(flat.point, flat.point_low).T,
            roots=roots,
            rounding=rounding / unit,
            nominal=_nominal_axis(direction, flat),
        )

    @property
    def spare(self) -> float:
        """The points beyond those that fix the shape."""
        return self.flat.n - PARAMETERS[self.kind]

    @property
    def is_circle_in_space(self) -> bool:
        return len(self.points) < len(self.flat.columns)


def _require_columns(source: Source, kind: RoundKind) -> None:
    allowed = range(dimensions_of(kind), 4)
    if len(source.columns) not in allowed:
        raise ClosefitError(
            f"a {kind} needs {' or '.join(map(str, allowed))} coordinates, not "
            f"{listing(source.columns)}. Choose them with {option('columns', '…')}."
        )


def _nominal_axis(direction: ArrayLike | None, flat: Flat) -> Floats | None:
    if direction is None:
        return None
    width = len(flat.columns)
    vector = unit_vectors(direction, flat.columns).ravel()
    if vector.size != width:
        raise ClosefitError(f"a nominal axis is one direction. Give {width} numbers.")
    return flat.normals @ vector
