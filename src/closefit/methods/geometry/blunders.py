"""A single point that spoils a fit, by the F test of the fit without it."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from closefit.errors import ClosefitError
from closefit.sources import Block, Derived, Source, labels_in, with_labels
from closefit.types import EPSILON

if TYPE_CHECKING:
    from .shape import Shape

_FALSE_ALARMS = 1e-3
"""The share of fits to clean points that name a blunder, by Bonferroni's bound over the points."""

_ROUNDINGS = 100
"""Deviations of up to so many roundings of the coordinates are arithmetic, and no blunder."""

_SAME_SUM = 1e-3
"""Sums of squares that agree to three digits, as printed, count as those of the same points."""


class Blunder(NamedTuple):
    """A single point that gives most of a fit's sum of squares, and more than chance would.

    Attributes:
        row: Its position, counting from 0.
        label: Its name, if the table has a column of names.
        rms_without: The RMS distance of the fit to the other points.
    """

    row: int
    label: str | None
    rms_without: float


class _Farthest(NamedTuple):
    """The farthest of some points, and the sum of squared distances of them all."""

    distance: float
    row: int
    label: str | None
    sum_squares: float

    def merged(self, other: "_Farthest") -> "_Farthest":
        farther = max(self, other, key=lambda point: (point.distance, point.row))
        return farther._replace(sum_squares=self.sum_squares + other.sum_squares)


def find_blunder(shape: "Shape", points: Source, peak_to_valley: float) -> Blunder | None:
    """The point that spoils an unweighted least-squares fit to these points, if there is one."""
    if not _may_have_blunder(shape, points, peak_to_valley):
        return None
    worst = _farthest(shape, points)
    if not math.isclose(worst.sum_squares, shape.sum_squares, rel_tol=_SAME_SUM):
        return None  # the fit is weighted, robust or to other points, and the test does not hold
    others = Derived(points, lambda block: block.take(block.positions != worst.row))
    try:
        without = shape._refitted(others)
    except ClosefitError:  # the others do not determine the shape
        return None

    point_dof = shape._dof / shape.spare
    quantile = scipy.special.fdtri(point_dof, without._dof, 1 - _FALSE_ALARMS / shape.n)
    rise_by_chance = quantile * point_dof / without._dof
    rise_needed = max(rise_by_chance, 1)  # among many points, a significant one may do no harm
    if shape.sum_squares > without.sum_squares * (1 + rise_needed):
        return Blunder(worst.row, worst.label, without.rms)
    return None


def _may_have_blunder(shape: "Shape", points: Source, peak_to_valley: float) -> bool:
    """A screen that saves reading the points again for most fits."""
    if shape.spare < 2:  # without the suspect, no point would be left to measure the scatter
        return False
    epsilon = max(points.schema.epsilon.max(), EPSILON)
    rounding = _ROUNDINGS * epsilon * (np.abs(shape.point).max() + shape._size)
    # If a point of leverage up to 1/2 gives half of the sum, its own square is a quarter or more.
    least_deviation = math.sqrt(shape.sum_squares) / 2
    return bool(peak_to_valley > max(least_deviation, rounding))


def _farthest(shape: "Shape", points: Source) -> _Farthest:
    def within(block: Block) -> _Farthest:
        block = block.dense().complete()
        if len(block) == 0:
            return _Farthest(0.0, 0, None, 0.0)
        distances = np.abs(shape._signed(block))
        farthest = int(distances.argmax())
        point = block.take(slice(farthest, farthest + 1))
        (label,) = labels_in(point)
        return _Farthest(
            distance=distances.max(),
            row=int(point.positions[0]),
            label=None if label is None else str(label),
            sum_squares=distances @ distances,
        )

    return with_labels(points, points.schema.row_name).fold(within, _Farthest.merged)
