"""Columns whose values lie on a grid: ratings, flags, and coordinates stored to few digits."""

import numpy as np

from closefit.types import Floats
from .search import Subspace


def grid_steps(sample: Floats, rounding: Floats) -> Floats:
    """The step of each column's grid, and 0 for a column that has none."""
    gaps = np.diff(np.sort(sample, axis=0), axis=0)
    distinct = gaps > 4 * rounding
    steps = np.where(distinct, gaps, np.inf).min(axis=0)
    # Only neighbouring levels are asked, since a far one would multiply the step's own rounding.
    multiples = np.where(distinct & (gaps < 20 * steps), gaps / steps, 0.0)
    even = (np.abs(multiples - multiples.round()) < 0.1).all(axis=0)
    return np.where(even & (steps < np.inf) & ~distinct.all(axis=0), steps, 0.0)


def steps_of_levels(sample: Floats, steps: Floats, units: Floats) -> Floats:
    """The usual move between levels, in the columns of a centred sample that have only a few."""
    sizes = np.abs(sample)
    coarse = steps >= 0.99 * np.median(sizes, axis=0)
    # A rare second value is a flag if it is near, and otherwise a fault, such as 9999.
    lone = ((sizes > 0).mean(axis=0) < 0.1) & (sizes.max(axis=0) < 1.5 * steps)
    usual = 2 * np.sqrt(np.mean(sizes**2 * (sizes < 10.5 * steps), axis=0))
    return np.where(coarse & ~(lone & (steps * units > 2.01)), np.maximum(steps, usual), 0.0)


def steps_across(flat: Subspace, steps: Floats) -> Floats:
    """The step in which distances from a flat move: the finest of the columns that cross it.

    A grid along the flat, on which a surface was probed, says nothing of the distances.
    """
    across = 1 - np.square(flat.axes).sum(axis=0)
    return np.full(len(steps), steps[across > 0.01 * across.max()].min())
