"""Loops over compressed rows: `data` and `columns` from `starts[i]` to `starts[i + 1]`."""

import numpy as np

from closefit.runtime.compiling import inner, kernel
from closefit.runtime.lanes import LANES, filled, load, mul_add, store
from closefit.types import Array, Floats

SWEEP = 16
"""Directions per sweep. A fixed number lets the compiler unroll the loops over them."""


@kernel()
def add_column_sums(
    data: Array, columns: Array, starts: Array, weights: Floats, shift: Floats, sums: Floats
) -> None:
    """Per column, over its stored values less `shift`: count, weight, sum and sum of squares."""
    for i in range(len(weights)):
        weight = weights[i]
        for at in range(starts[i], starts[i + 1] if weight else 0):
            j = np.uint64(columns[at])
            value = data[at] - shift[j]
            sums[j, 0] += 1
            sums[j, 1] += weight
            sums[j, 2] += weight * value
            sums[j, 3] += weight * value * value


@kernel()
def add_both_products(
    data: Array,
    columns: Array,
    starts: Array,
    weights: Floats,
    directions: Floats,
    scores: Floats,
    products: Floats,
) -> None:
    """Adds X·directions to the scores, and then Xᵀ times the weighted scores to the products."""
    for i in range(len(weights)):
        for at in range(starts[i], starts[i + 1]):
            _add_scaled(scores, i, directions, columns[at], data[at])
        for at in range(starts[i], starts[i + 1]):
            _add_scaled(products, columns[at], scores, i, data[at] * weights[i])


@inner
def _add_scaled(target: Floats, i: int, source: Floats, j: int, factor: float) -> None:
    for lane in range(0, SWEEP, LANES):
        store(
            target, i, lane, mul_add(filled(factor), load(source, j, lane), load(target, i, lane))
        )
