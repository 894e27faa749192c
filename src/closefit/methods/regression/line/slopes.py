"""Order statistics of the slopes between all pairs of points, without holding them all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from closefit.runtime.threads import in_parallel
from closefit.types import Floats

_PAIRS_AT_ONCE = 2**17  # so many slopes stay in cache
_SAMPLED_PAIRS = 10**6  # so many slopes are held, or else sampled to find a bracket
_MARGIN = 4 * _SAMPLED_PAIRS**0.5  # eight standard errors of a quantile's rank, each at most √n / 2
_TIED = 1e-12  # values that were equal as typed may differ by this share once they are stored


@dataclass(frozen=True)
class Slopes:
    """The slopes within a bracket, and how many lie elsewhere."""

    values: Floats  # ascending, from the bracket's lower end to its upper one, each of them once
    first: int  # the last rank that the lower end holds
    count: int  # of all slopes: a slope of −1 is none, and nor is that of two equal points
    falling: int  # how many of all slopes are less than −1

    def at(self, ranks: Floats) -> Floats:
        """The slopes at ranks that count from 1 after the falling ones.

        A rank halfway between two slopes gives the line that bisects their angle.
        """
        ends = np.array([np.floor(ranks), np.ceil(ranks)], int) + self.falling
        pairs = self.values.take(ends - self.first, mode="clip")
        bisectors = np.tan(np.arctan(pairs).mean(axis=0))
        needs_no_angle = (pairs[0] == pairs[1]) | np.isinf(pairs).any(axis=0)
        slopes: Floats = np.where(needs_no_angle, pairs.mean(axis=0), bisectors)
        return slopes


def slopes_around_median(x: Floats, y: Floats, reach: float) -> Slopes:
    """At least the slopes within `reach` ranks of the shifted median."""
    n = len(x)
    pairs = n * (n - 1) / 2
    if pairs <= _SAMPLED_PAIRS:
        return _within(x, y, -np.inf, np.inf)

    i, j = np.random.default_rng(0).integers(n, size=(2, _SAMPLED_PAIRS))
    sample = _between(x[i], y[i], x[j], y[j])
    sample = np.sort(sample[~np.isnan(sample)])
    middle = len(sample) / 2 + np.count_nonzero(sample < -1)
    margin = reach / pairs * _SAMPLED_PAIRS + _MARGIN
    ranks = np.clip([middle - margin, middle + margin], 0, len(sample) + 1).astype(int)
    low, high = np.concatenate([[-np.inf], sample, [np.inf]])[ranks]
    return _within(x, y, low, high)


def _between(x: Floats, y: Floats, to_x: Floats, to_y: Floats) -> Floats:
    """The slopes from some points to others, with NaN where the paper counts none."""
    dx, dy = to_x - x, to_y - y
    dx[np.abs(dx) <= _TIED * np.abs(x)] = 0.0
    dy[np.abs(dy) <= _TIED * np.abs(y)] = 0.0
    dy[dy == -dx] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        dy /= dx
    return dy


def _within(x: Floats, y: Floats, low: float, high: float) -> Slopes:
    """Works out all slopes, keeps those in a bracket, and counts the others."""

    def tally(rows: slice) -> tuple[Floats, list[int]]:
        later = slice(rows.start + 1, None)
        slopes = _between(x[rows, None], y[rows, None], x[later], y[later])
        slopes[np.tril_indices(len(slopes), -1)] = np.nan  # so that each pair counts once
        kinds = slopes <= low, ~np.isnan(slopes), slopes < -1
        counts = [int(np.count_nonzero(kind)) for kind in kinds]
        return slopes[(slopes > low) & (slopes < high)], counts

    inside, counts = zip(*in_parallel(tally, _strips(len(x))), strict=True)
    first, count, falling = np.sum(counts, axis=0).tolist()
    values = np.concatenate([[low], *inside, [high]])
    values.sort()
    return Slopes(values, first, count, falling)


def _strips(n: int) -> Iterator[slice]:
    """Runs of points, each of which has about `_PAIRS_AT_ONCE` pairs with later points."""
    start = 0
    while start < n - 1:
        stop = min(start + _PAIRS_AT_ONCE // (n - start) + 1, n - 1)
        yield slice(start, stop)
        start = stop
