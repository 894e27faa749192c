"""A single point that spoils a fit, by the F test of the fit without it."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy

from closefit.display import number
from closefit.errors import ClosefitError, option, row_name
from closefit.sources import Block, Derived, Source, labels_in, with_labels
from closefit.types import EPSILON
from .fit import closest_flat
from .result import Flat
from .rounds.result import Round
from .rounds.solving import solve
from .shape import Shape

_BY_CHANCE = 1e-3


class _Farthest(NamedTuple):
    distance: float
    position: int
    name: str
    sum_squares: float
    """Of all points."""

    def plus(self, other: "_Farthest") -> "_Farthest":
        return max(self, other)._replace(sum_squares=self.sum_squares + other.sum_squares)


def blunder(shape: Shape, points: Source, peak_to_valley: float) -> list[str]:
    """Names a point that gives most of the sum of squares, and more than chance would."""
    total, epsilon = shape.sum_squares, max(points.schema.epsilon.max(), EPSILON)
    rounding = 100 * epsilon * (np.abs(shape.point).max() + _extent(shape))
    if shape.spare < 2 or peak_to_valley <= max(math.sqrt(total) / 2, rounding):
        return []
    worst = _farthest(shape, points)
    if not math.isclose(worst.sum_squares, total, rel_tol=1e-3):  # weighted, trimmed or others
        return []
    others = Derived(points, lambda block: block.take(block.positions != worst.position))
    with suppress(ClosefitError):  # the others do not determine the shape
        rest, own = _refitted(shape, others), shape._dof / shape.spare
        limit = scipy.special.fdtri(own, rest._dof, 1 - _BY_CHANCE / shape.n) * own / rest._dof
        if total > rest.sum_squares * (1 + max(limit, 1)):
            fall = f"from {number(shape.rms, 3)} to {number(rest.rms, 3)}"
            return [
                f"One point spoils the fit: without {worst.name}, the RMS would fall {fall}. "
                f"Check it, or use {option('robust')}."
            ]
    return []


def _extent(shape: Shape) -> float:
    return shape.radius if isinstance(shape, Round) else float(shape._locus().spreads[0])


def _farthest(shape: Shape, points: Source) -> _Farthest:
    def among(block: Block) -> _Farthest:
        if not len(block := block.dense().complete()):
            return _Farthest(0.0, 0, "", 0.0)
        distances = np.abs(shape._signed(block))
        one = block.take([distances.argmax()])
        name = row_name(position := int(one.positions[0]), *labels_in(one))
        return _Farthest(distances.max(), position, name, distances @ distances)

    return with_labels(points, points.schema.row_name).fold(among, _Farthest.plus)


def _refitted(shape: Shape, points: Source) -> Shape:
    if isinstance(shape, Flat):
        return closest_flat(points, shape.dim)
    return solve(points, shape.kind, robust=False, direction=shape._nominal).shape
