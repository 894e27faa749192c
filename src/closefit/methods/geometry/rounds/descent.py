"""Levenberg and Marquardt's descent, over a triangular factor of the derivatives."""

from typing import NamedTuple

import numpy as np

from closefit.engine import column_norms, nonzero, root_of, triangle_of
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, even_slices
from closefit.types import TINY, Floats
from .surfaces import Surface

FULL_PRECISION = 1e-11  # the engine's 11 digits
_TILE = 2**14  # the points in one task, whose derivatives then stay in the cache
_MOST_STEPS = 2000  # against a descent that never ends, as toward an infinite radius

# Marquardt's (1963) rule, for derivatives that are scaled to unit length.
_DAMPING_FACTOR = 10
_LEAST_DAMPING = 1e-16  # less is lost in rounding beside 1
_MOST_DAMPING = 1e6  # a step a millionth as long as the gradient that still fails marks a minimum

# What float64's 2.2e-16 grows to in each figure.
_ROUNDING_OF_DEVIATION = 1e-15  # a few operations on numbers as large as 1 + radius
SINGULAR = 1e-14  # a smaller singular value of the scaled derivatives is rounding
_ROUNDING_OF_NORM = 1e-13  # a sum over a whole tile
_STALL = 100  # a gain within so many roundings that does not fall is itself rounding


class Minimum(NamedTuple):
    """Where a search ended, and `factor_at` that surface."""

    surface: Surface
    factor: Floats

    @property
    def misfit(self) -> float:
        """The square root of the sum of squared deviations."""
        return float(np.linalg.norm(self.factor[:, -1]))


def factor_at(surface: Surface, points: Floats, roots: Floats | None) -> Floats:
    """(p + 1, p + 1) R in the QR factorisation of the derivatives and the deviations.

    `roots` are the square roots of the points' weights, if they have any.
    """

    def of_tile(tile: slice) -> Floats:
        rows = surface.linearised(points[:, tile])
        if roots is not None:
            rows = rows * roots[tile]
        table = rows.T
        return root_of(table, Block(table, (), range(len(table))))

    count = points.shape[1]
    if count <= _TILE:
        stacked = of_tile(slice(None))
    else:
        stacked = np.vstack(list(in_parallel(of_tile, even_slices(count, _TILE))))
    width = stacked.shape[1]
    padding = np.zeros((width, width))  # keeps the factor square where the points are few
    return triangle_of(np.vstack([stacked, padding]))


def descend(
    start: Surface,
    points: Floats,
    roots: Floats | None = None,
    precision: float = FULL_PRECISION,
    steps: int = _MOST_STEPS,
) -> Minimum:
    """The least-squares surface nearest a start.

    It ends when a step would gain less than the share `precision` of the misfit.
    """
    surface = start
    factor = factor_at(surface, points, roots)
    damping = 0.0
    last_gain = np.inf
    for _ in range(steps):
        norms = column_norms(factor)
        misfit = norms[-1]
        units = nonzero(norms[:-1])
        left, singular, right = np.linalg.svd(factor[:-1, :-1] / units)
        # The part of the deviations that a step along each singular vector could remove.
        removable = np.where(singular > SINGULAR, factor[:-1, -1] @ left, 0.0)
        gain = float(np.linalg.norm(removable))
        rounding = _ROUNDING_OF_DEVIATION * norms[:-1].max() * (1 + abs(surface.radius))
        if gain <= precision * misfit or last_gain <= gain < _STALL * rounding:
            break

        while damping < _MOST_DAMPING:
            step = removable * singular / (singular**2 + damping + TINY) @ right / units
            moved = surface.moved(step)
            trial = Minimum(moved, factor_at(moved, points, roots))
            if trial.misfit <= misfit * (1 + _ROUNDING_OF_NORM) + rounding:
                break
            damping = max(_DAMPING_FACTOR * damping, singular[-1] ** 2, _LEAST_DAMPING)
        else:
            break
        surface, factor = trial
        damping /= _DAMPING_FACTOR
        last_gain = gain
    return Minimum(surface, factor)
