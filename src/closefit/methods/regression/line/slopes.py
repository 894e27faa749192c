"""Order statistics of the slopes between all pairs of points, without holding them all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from closefit.runtime.threads import in_parallel
from closefit.types import Floats

_PAIRS_AT_ONCE = 2**17
_SAMPLE = 10**6
_TIED = 1e-12
"""Values that were equal as typed may differ by this share once they are stored and subtracted."""


@dataclass(frozen=True)
class Slopes:
    """The slopes within a bracket, and how many lie elsewhere.

    Attributes:
        values: Ascending, from the bracket's lower end to its upper one. Each end stands once.
        first: The last rank that the lower end holds.
        count: How many there are. A slope of −1 is none, and nor is that of two equal points.
        falling: How many are less than −1.
    """

    values: Floats
    first: int
    count: int
    falling: int

    def at(self, ranks: Floats) -> Floats:
        """The slopes at these ranks from 1, after the falling ones. Halves bisect an angle."""
        ends = np.array([np.floor(ranks), np.ceil(ranks)], int) + self.falling
        found = self.values.take(ends - self.first, mode="clip")
        plain = (found[0] == found[1]) | np.isinf(found).any(axis=0)
        slopes: Floats = np.where(plain, found.mean(axis=0), np.tan(np.arctan(found).mean(axis=0)))
        return slopes


def _between(x: Floats, y: Floats, to_x: Floats, to_y: Floats) -> Floats:
    """NaN stands for no slope."""
    dx, dy = to_x - x, to_y - y
    dx[np.abs(dx) <= _TIED * np.abs(x)] = 0.0
    dy[np.abs(dy) <= _TIED * np.abs(y)] = 0.0
    dy[dy == -dx] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        dy /= dx
    return dy


def slopes_around_median(x: Floats, y: Floats, reach: float) -> Slopes:
    """At least those within `reach` ranks of the shifted median. A sample says where they lie."""
    n, pairs = len(x), len(x) * (len(x) - 1) / 2
    if pairs <= _SAMPLE:
        return _within(x, y, -np.inf, np.inf)
    i, j = np.random.default_rng(0).integers(n, size=(2, _SAMPLE))
    sample = _between(x[i], y[i], x[j], y[j])
    sample = np.sort(sample[~np.isnan(sample)])
    middle = len(sample) / 2 + np.count_nonzero(sample < -1)
    margin = reach / pairs * _SAMPLE + 4 * _SAMPLE**0.5  # eight standard errors
    ends = np.clip([middle - margin, middle + margin], 0, len(sample) + 1).astype(int)
    return _within(x, y, *np.concatenate([[-np.inf], sample, [np.inf]])[ends])


def _within(x: Floats, y: Floats, low: float, high: float) -> Slopes:
    def strips() -> Iterator[slice]:
        start = 0
        while start < len(x) - 1:
            yield slice(
                start, start := min(start + _PAIRS_AT_ONCE // (len(x) - start) + 1, len(x) - 1)
            )

    def tally(rows: slice) -> tuple[Floats, list[int]]:
        found = _between(x[rows, None], y[rows, None], x[rows.start + 1 :], y[rows.start + 1 :])
        found[np.tril_indices(len(found), -1)] = np.nan  # each pair once
        totals = [
            int(np.count_nonzero(marks)) for marks in (found <= low, found == found, found < -1)
        ]
        return found[(found > low) & (found < high)], totals

    inside, totals = zip(*in_parallel(tally, strips()), strict=True)
    values = np.concatenate([[low], *inside, [high]])
    values.sort()
    return Slopes(values, *np.sum(totals, axis=0).tolist())
