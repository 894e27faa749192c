"""The count and the mean of some rows."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from closefit.sources import Block, host
from closefit.types import EPSILON, Array, Floats, Indices
from .summing import SQUARING_ERROR, exact_sums, squaring_error

_SHORT_SUM = 2000
"""A sum of fewer terms rounds little, even if they are equal and round alike."""


def two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a + b as its rounded value and the exact error (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@dataclass(frozen=True)
class Centroid:
    """The mean is `high + low`, which keeps its digits when it dwarfs the spread."""

    rows: int
    weight: float
    dropped: int
    high: Floats
    low: Floats
    relative: bool = False
    """Whether the weights only compare the rows, as they do unless all are whole numbers."""

    @property
    def n(self) -> int:
        """The number of rows, with those that a weight counts again."""
        return self.rows if self.relative else round(self.weight)

    @property
    def mean_weight(self) -> float:
        """That of one of the n rows."""
        return self.weight / self.rows if self.relative else 1.0

    def step_to(self, other: Self) -> Floats:
        """The other mean less this one."""
        return (other.high - self.high) + (other.low - self.low)

    def between(self, other: Self) -> Floats:
        """The row that the gap between two means adds to a Gram matrix (Chan and others, 1979)."""
        share = self.weight / (self.weight + other.weight or 1.0)
        return self.step_to(other) * math.sqrt(share * other.weight)

    def __add__(self, other: Self) -> "Centroid":
        # Stepping from the heavier part keeps the step, and so its rounding, small.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        weight = self.weight + other.weight
        step = heavy.step_to(light) * (light.weight / weight if weight else 0.0)
        high, low = two_sum(heavy.high, heavy.low + step)
        rows, dropped = self.rows + other.rows, self.dropped + other.dropped
        return Centroid(rows, weight, dropped, high, low, self.relative or other.relative)

    def select(self, positions: Indices) -> Self:
        return replace(self, high=self.high[positions], low=self.low[positions])


def storage_spacing(epsilon: Floats) -> Floats:
    """Values in float64 have often been computed, with a few roundings and not one."""
    return np.where(epsilon == EPSILON, 2 * EPSILON, epsilon)


def rounding_norms(centroid: Centroid, epsilon: Floats) -> Floats:
    """The norm that rounding alone can give a constant column, such as a total of shares."""
    return storage_spacing(epsilon) * math.sqrt(centroid.weight) * np.abs(centroid.high)


def centre(block: Block) -> tuple[Centroid, Array]:
    """A block's centroid, and its usable rows less the mean, times their root weights.

    Zeros may stand for rows with a gap.
    """
    usable = block.without_zero_weights()
    rows, width = usable.values.shape
    if not rows:
        return Centroid(0, 0.0, 0, np.zeros(width), np.zeros(width)), np.empty((0, width))

    high, low = _typical_row(usable)
    with np.errstate(invalid="ignore"):
        centred = usable.minus(high, low)
        step, weight = _mean(centred, usable)
    gappy: Indices = np.empty(0, np.intp)
    if not np.isfinite(step).all() and len(gappy := np.flatnonzero(usable.incomplete())):
        is_few = 8 * len(gappy) < rows and np.isfinite(high).all()
        if not (is_few and usable.weights is None and isinstance(centred, np.ndarray)):
            centroid, centred = centre(usable.complete())
            return replace(centroid, dropped=len(gappy)), centred
        centred[gappy] = 0.0  # which is quicker than copying the others
        step, weight = _mean(centred, usable, len(gappy))
    centred = usable.weighted(usable.shifted(centred, step))
    if len(gappy):
        centred[gappy] = 0.0
    mean = two_sum(high, step if low is None else step + low)
    return Centroid(rows - len(gappy), weight, len(gappy), *mean, usable.relative), centred


def _mean(rows: Array, block: Block, absent: int = 0) -> tuple[Floats, float]:
    """That of a block's rows, and their weight. So many rows are zeros that do not count."""
    weights = block.weights
    weight = float(len(block) - absent if weights is None else weights.sum())
    # A power of two rounds nothing, so whole numbers add up exactly.
    share = math.ldexp(1.0, -math.frexp(weight)[1])
    shares = (
        block.xp.full_like(rows[:, 0], share) if weights is None else block.put(weights * share)
    )
    alike = len(block) > _SHORT_SUM and squaring_error(rows, block) > 3 * SQUARING_ERROR
    sums = exact_sums(shares, rows, block) if alike else host(shares @ rows)
    return sums / (weight * share), weight


def _typical_row(block: Block) -> tuple[Floats, Floats | None]:
    """Stored values near the mean. From there, the mean of a constant column is exact."""
    if block.weights is not None or block.low is not None:
        row = len(block) // 2 if block.weights is None else int(block.weights.argmax())
        typical = block.take(slice(row, row + 1)).dense()
        return typical.floats()[0], None if typical.low is None else typical.low[0]
    middle = max((len(block) - 1) // 2, 1)
    three = np.array(host(block.pick(block.values, slice(0, None, middle), 0))[:3], np.float64)
    three.sort(axis=0)
    return three[len(three) // 3], None
