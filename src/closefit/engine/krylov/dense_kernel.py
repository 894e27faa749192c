"""Both products of an iteration in one compiled loop, over a few rows that stay in cache."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from closefit.runtime.memory import LINE, aligned
from closefit.runtime.tracing import block_product, span, traced, vector_bytes, when
from closefit.runtime.values import Matrix, Value, least
from closefit.types import Array, Floats

Left = Callable[[int, Value], Value]

_LANES = vector_bytes() // 8
_DOWN = 12 if _LANES == 8 else 6
"""With two vectors across, these sums fill the registers."""
_ROWS, _DEPTH = 24, 128


def add_both_products(
    rows: Array,
    shift: Floats,
    weights: Floats,
    directions: Floats,
    scores: Floats,
    products: Floats,
) -> None:
    """Adds X·directions to the scores, and then Xᵀ times the weighted scores to the products.

    X is the rows less the shift, and a row with a gap counts as zeros. Both results need 24 spare
    rows.
    """
    width, count = directions.shape
    tile, weighted = aligned(_ROWS, width + _DOWN + LINE), aligned(_ROWS, count)
    arrays = rows, shift[None], weights[None], directions, tile, weighted, scores, products
    _sweep(*arrays, across=count // _LANES)


@traced
def _sweep(
    rows: Matrix,
    shift: Matrix,
    weights: Matrix,
    directions: Matrix,
    tile: Matrix,
    weighted: Matrix,
    scores: Matrix,
    products: Matrix,
    *,
    across: int,
) -> None:
    total, width = rows.shape
    places, nothing = range(0, across * _LANES, _LANES), tile.along(0, 0, _LANES).like(0.0)

    def add(
        out: Matrix, top: Value, left: Left, right: Matrix, terms: tuple[Value | int, Value]
    ) -> None:
        for pair in zip(places[::2], places[1::2], strict=True):
            starts = [[out.along(top + a, b, _LANES) for b in pair] for a in range(_DOWN)]
            block = block_product(left, partial(_vector, right, pair), terms, starts)
            for a, b in product(range(_DOWN), range(2)):
                out[top + a, pair[b]] = block[a][b]

    for start in span(0, total, _ROWS):
        length = least(total - start, Value.of(_ROWS))
        for i in span(0, length):
            for wanted in span(0, width, _LANES):
                j = least(wanted, width - _LANES)
                tile[i, j] = rows.along(start + i, j, _LANES).astype(np.float64) - shift.along(
                    0, j, _LANES
                )
        for first in span(0, width, _DEPTH):
            for i in span(0, length, _DOWN):
                terms = first, least(first + _DEPTH, width)
                add(scores, start + i, partial(_entry, tile, i), directions, terms)
        for i in span(0, length):
            with when(~scores[start + i, 0].equals(scores[start + i, 0])):
                for j in span(0, width, _LANES):
                    tile[i, j] = nothing
                for b in places:
                    scores[start + i, b] = nothing
            for b in places:
                weighted[i, b] = scores.along(start + i, b, _LANES) * weights[0, start + i].filled(
                    _LANES
                )
        for j in span(0, width, _DOWN):
            add(products, j, partial(_transposed_entry, tile, j), weighted, (0, length))


def _vector(right: Matrix, places: tuple[int, int], j: Value, b: int) -> Value:
    return right.along(j, places[b], _LANES)


def _entry(tile: Matrix, top: Value, a: int, j: Value) -> Value:
    return tile[top + a, j]


def _transposed_entry(tile: Matrix, top: Value, a: int, i: Value) -> Value:
    return tile[i, top + a]
