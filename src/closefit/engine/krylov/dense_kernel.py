"""Both products of an iteration in one compiled loop, over a tile of rows that stays in cache."""

from collections.abc import Callable
from itertools import product

import numpy as np

from closefit.runtime.memory import LINE, aligned
from closefit.runtime.processor import host
from closefit.runtime.tracing import block_product, span, traced, when
from closefit.runtime.values import Index, Matrix, Value, least
from closefit.types import Array, Floats
from . import TILE_ROWS

_LANES = host().lanes()
_ACROSS = 2  # products are summed in `_DOWN` rows of `_ACROSS` vectors, which stay in registers
_DOWN = host().accumulators // _ACROSS  # divides `TILE_ROWS` on every processor
_DEPTH = 128  # the rows of the directions that stay in the L1 cache while the tile's rows pass them


def add_both_products(
    rows: Array,
    shift: Floats,
    weights: Floats,
    directions: Floats,
    scores: Floats,
    products: Floats,
) -> None:
    """Adds X·directions to the scores, and then Xᵀ times the weighted scores to the products.

    X is the rows less the shift, and a row with a missing value counts as zeros. The last block
    runs past the end, so `TILE_ROWS` spare rows must follow both results.
    """
    width, count = directions.shape
    # A spare cache line keeps the rows out of each other's cache sets.
    tile = aligned(TILE_ROWS, width + _DOWN + LINE)
    weighted = aligned(TILE_ROWS, count)
    _sweep(
        rows, shift[None], weights[None], directions, tile, weighted, scores, products, count=count
    )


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
    count: int,
) -> None:
    """`tile` and `weighted` are room for some rows of X and for their weighted scores."""
    total, width = rows.shape
    places = range(0, count, _LANES)

    def add_scores(start: Value, i: Value, first: Value) -> None:
        terms = (first, least(first + _DEPTH, width))
        _add_block(scores, start + i, lambda a, j: tile[i + a, j], directions, terms, count)

    def add_products(j: Value, length: Value) -> None:
        _add_block(products, j, lambda a, i: tile[i, j + a], weighted, (0, length), count)

    for start in span(0, total, TILE_ROWS):
        length = least(total - start, TILE_ROWS)
        for i in span(0, length):
            for wanted in span(0, width, _LANES):
                j = least(wanted, width - _LANES)  # the last vector moves back to be whole
                values = rows.along(start + i, j, _LANES).astype(np.float64)
                tile[i, j] = values - shift.along(0, j)

        for first in span(0, width, _DEPTH):
            for i in span(0, length, _DOWN):
                add_scores(start, i, first)

        for i in span(0, length):
            score = scores[start + i, 0]
            with when(score != score):  # NaN, from a missing value
                for j in span(0, width, _LANES):
                    tile[i, j] = tile.full(0.0)
                for k in places:
                    scores[start + i, k] = scores.full(0.0)
            for k in places:
                weighted[i, k] = scores.along(start + i, k) * weights[0, start + i]

        for j in span(0, width, _DOWN):
            add_products(j, length)


def _add_block(
    out: Matrix,
    top: Value,
    left: Callable[[int, Value], Value],
    right: Matrix,
    terms: tuple[Index, Index],
    count: int,
) -> None:
    """Adds Σ left(a, j) · right[j] to `_DOWN` rows of `out`, of `count` columns, from `top` on."""

    def add(first: int) -> None:
        places = range(first, first + _ACROSS * _LANES, _LANES)
        starts = [[out.along(top + a, k) for k in places] for a in range(_DOWN)]
        block = block_product(left, lambda j, b: right.along(j, places[b]), terms, starts)
        for a, b in product(range(_DOWN), range(_ACROSS)):
            out[top + a, places[b]] = block[a][b]

    for first in range(0, count, _ACROSS * _LANES):
        add(first)
