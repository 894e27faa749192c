"""The count and the mean of some rows."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from closefit.sources import Block, host
from closefit.types import EPSILON, Array, Floats, Indices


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

    @property
    def n(self) -> float:
        """The total weight, as an `int` where it is whole."""
        return int(self.weight) if self.weight.is_integer() else self.weight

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
        return Centroid(self.rows + other.rows, weight, self.dropped + other.dropped, high, low)

    def select(self, positions: Indices) -> Self:
        return replace(self, high=self.high[positions], low=self.low[positions])


def rounding_norms(centroid: Centroid, epsilon: Floats) -> Floats:
    """The norm that rounding alone can give a constant column, such as a total of shares."""
    spacing = np.where(epsilon == EPSILON, 2 * EPSILON, epsilon)
    return spacing * math.sqrt(centroid.weight) * np.abs(centroid.high)


def centre(block: Block) -> tuple[Centroid, Array]:
    """A block's centroid, and its usable rows less the mean, times their root weights."""
    usable = block.without_zero_weights()
    rows, width = usable.values.shape
    if not rows:
        return Centroid(0, 0.0, 0, np.zeros(width), np.zeros(width)), np.empty((0, width))

    weights, xp = usable.weights, usable.xp
    weight = float(rows if weights is None else weights.sum())
    high, low = _typical_row(usable)
    with np.errstate(invalid="ignore"):
        centred = usable.minus(high, low)
        if weights is None:
            shares = xp.full_like(centred[:, 0], 1 / rows)
        else:
            shares = usable.put(weights / weight)
        step = host(shares @ centred)
    if not np.isfinite(step).all() and len(complete := usable.complete()) < rows:
        centroid, centred = centre(complete)
        return replace(centroid, dropped=rows - len(complete)), centred
    centred -= usable.put(step)
    if weights is not None:
        centred *= usable.put(np.sqrt(weights)[:, None])
    return Centroid(rows, weight, 0, *two_sum(high, step if low is None else step + low)), centred


def _typical_row(block: Block) -> tuple[Floats, Floats | None]:
    """Stored values near the mean. From there, the mean of a constant column is exact."""
    if block.weights is not None or block.low is not None:
        row = len(block) // 2 if block.weights is None else int(block.weights.argmax())
        typical = block.take(slice(row, row + 1)).dense()
        return typical.floats()[0], None if typical.low is None else typical.low[0]
    xp = block.xp
    a, b, c = (xp.astype(block.values[row, :], xp.float64) for row in (0, len(block) // 2, -1))
    return host(xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c))), None  # the median
