"""Loops over compressed rows: `data` and `columns` from `starts[i]` to `starts[i + 1]`."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from closefit.engine.kernels import aligned, kernel
from closefit.types import Array, Floats

LANES = 16
"""Directions per sweep. A fixed number lets the compiler keep them in registers."""


@kernel()
def column_sums(
    data: Array, columns: Array, starts: Array, weights: Floats, shift: Floats
) -> Floats:
    """Per column, over its stored values less `shift`: count, weight, sum and sum of squares."""
    sums = np.zeros((len(shift), 4))
    for i in range(len(weights)):
        weight = weights[i]
        for at in range(starts[i], starts[i + 1] if weight else 0):
            j = np.uint64(columns[at])
            value = data[at] - shift[j]
            sums[j, 0] += 1
            sums[j, 1] += weight
            sums[j, 2] += weight * value
            sums[j, 3] += weight * value * value
    return sums


@intrinsic  # type: ignore[untyped-decorator]
def _add_scaled(_context: Any, target: Any, i: Any, source: Any, j: Any, factor: Any) -> Any:
    """target[i] += factor · source[j], as one vector. LLVM would leave so short a loop scalar."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(ir.DoubleType(), LANES)

        def row(at: int) -> Any:
            start = context.make_array(signature.args[at])(context, builder, arguments[at]).data
            return builder.gep(builder.bitcast(start, lanes.as_pointer()), [arguments[at + 1]])

        first = builder.insert_element(lanes(None), arguments[4], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        scaled = builder.fmul(factors, builder.load(row(2), align=8), flags=["contract"])
        total = builder.fadd(builder.load(row(0), align=8), scaled, flags=["contract"])
        builder.store(total, row(0), align=8)

    return numba.void(target, numba.int64, source, numba.int64, numba.float64), emit


@kernel()
def both_products(
    data: Array, columns: Array, starts: Array, weights: Floats, directions: Floats, offsets: Floats
) -> tuple[Floats, Floats]:
    """Scores X·directions − offsets, and Xᵀ times the weighted scores, in one sweep."""
    scores, products = np.empty((len(weights), LANES)), aligned(len(directions), LANES)
    score = aligned(1, LANES)[0]
    for i in range(len(weights)):
        for lane in range(LANES):
            score[lane] = -offsets[lane]
        for at in range(starts[i], starts[i + 1]):
            _add_scaled(score, 0, directions, columns[at], data[at])
        scores[i] = score
        score *= weights[i]
        for at in range(starts[i], starts[i + 1]):
            _add_scaled(products, columns[at], score, 0, data[at])
    return scores, products
