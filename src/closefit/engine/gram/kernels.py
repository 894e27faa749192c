"""The products of a pass in one compiled loop, where BLAS would need a copy and a call for each.

Rows are copied, a few hundred at a time, into a *tile* that stays in cache. It has a row for
each column of the products, so that every step runs along whole vectors.
"""

from contextlib import nullcontext
from itertools import product
from typing import Any, cast

import numpy as np

from closefit.runtime.memory import LINE, aligned
from closefit.runtime.tracing import block_product, span, traced, vector_bytes, when
from closefit.runtime.values import Matrix, Value, Variable, call, least, totals
from closefit.types import Array, Floats, Indices
from ..centroid import two_sum
from .preconditioner import Preconditioner

_TILE_BYTES = 2048
"""Of each of the tile's rows. A spare cache line keeps them out of each other's sets."""
_STRIDE = _TILE_BYTES + 8 * LINE
_TILES_PER_SUM = 32
_DOWN, _ACROSS = (4, 4) if vector_bytes() == 64 else (3, 4)
"""The sums that are under way together, as many as the registers hold."""
_PANEL = 48 * _DOWN
"""So many of the tile's rows stay in the second cache while the others pass them."""


def tile_rows(dtype: str) -> int:
    """The least that `tiled_gram` takes."""
    return _TILE_BYTES // np.dtype(dtype).itemsize


def tiled_gram(
    values: Array, weights: Floats | None, by: Preconditioner, thin_only: bool = False
) -> tuple[Floats, Indices]:
    """The Gram matrix of [1, values − origin, preconditioned columns], or of the first and last.

    Also the rows that were left out, for not being finite.
    """
    values = values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)
    (rows, width), count, length = values.shape, len(by.directions), tile_rows(by.dtype)
    size, exact = 1 + count + width * (not thin_only), by.slices > 1
    # Products come in whole blocks. Blank rows cost least at the top, where the triangle is short.
    blank = -size % _ACROSS
    room = blank + size + _DOWN  # the last products run past the end
    rooms = aligned(room + width * (thin_only + exact), length * _STRIDE // _TILE_BYTES, by.dtype)
    tile = rooms[blank : blank + size]
    moved = rooms[room:] if thin_only else tile[1:]
    directions = np.zeros((count + _DOWN, width + 1))
    directions[:count, :-1], directions[:count, -1] = by.directions, -by.directions @ by.origin_low
    sums = np.zeros((-(-rows // (length * _TILES_PER_SUM)), room, room))
    flawed = np.empty((1, rows + 1), np.int64)  # their number, and then their positions
    flawed[0, 0] = 0
    # Rows that follow each other are fetched two tiles early, where that fits in the cache.
    ahead = 2 * length * (values.flags.c_contiguous and width < 128)
    _sweep(
        values,
        None if weights is None else weights[:, None],
        by.origin[None].astype(by.dtype),
        directions[:count] if count else None,
        tile,
        rooms[: blank + size],
        moved[:width],
        rooms[-width:] if exact else None,
        sums.reshape(-1, room),
        flawed,
        ahead,
    )
    gram = (
        sums.sum(axis=0, dtype=np.longdouble).astype(float)
        if len(sums) > 4
        else sum(sums[1:], sums[0])
    )
    return gram[blank : blank + size, blank : blank + size], flawed[0, 1 : 1 + flawed[0, 0]]


@traced
def _sweep(
    values: Matrix,
    weights: Matrix | None,
    origin: Matrix,
    directions: Matrix | None,
    tile: Matrix,
    padded: Matrix,
    moved: Matrix,
    lost: Matrix | None,
    sums: Matrix,
    flawed: Matrix,
    ahead: Value,
) -> None:
    """Each run of tiles adds up in a matrix of its own, so that no sum is long."""
    for part in filter(None, (tile, padded, moved, lost)):
        part.strides[0] = _STRIDE
    rows, length = values.shape[0], tile_rows(tile.dtype)
    for wanted in span(0, rows, length):
        # The last tile moves back to be whole, and gives the rows that it repeats no weight.
        start = least(wanted, rows - length)
        clean = _transpose(values, start, origin, tile, moved, lost, ahead)
        if directions and lost:
            _precondition_exactly(directions, tile, moved, lost)
        elif directions:
            _precondition(directions, tile, moved)
        with nullcontext() if weights else when(~clean | (start < wanted)):
            _weigh(weights, start, wanted, tile, moved, flawed)
        top = wanted // (length * _TILES_PER_SUM) * sums.shape[1]
        _add_products(padded, padded.shape[0] - tile.shape[0], wanted - start, sums, top)
    for top in span(0, sums.shape[0], sums.shape[1]):
        for j in span(0, padded.shape[0]):
            for k in span(0, j):
                sums[top + j, k] = sums[top + k, j]


def _lanes(tile: Matrix) -> int:
    return int(vector_bytes() // tile.dtype.itemsize)


def _transpose(
    values: Matrix,
    start: Value,
    origin: Matrix,
    tile: Matrix,
    moved: Matrix,
    lost: Matrix | None,
    ahead: Value,
) -> Value:
    """The ones, the rows less the origin, and in `lost` what that rounds away. True if finite."""
    lanes, length = _lanes(tile), tile_rows(tile.dtype)
    nothing = tile.along(0, 0, lanes).like(0.0)
    checks = {i: Variable(nothing) for i in (0, lanes)}

    def copy(top: Value, j: Value) -> None:
        shift: Any = origin[0, j].filled(lanes) * -1.0
        share = 2 * lanes * values.dtype.itemsize  # of the rows ahead, in bytes
        for line in range(0, share, 8 * LINE):
            values.prefetch(start + top + ahead, j * share + line)
        for i, check in checks.items():
            column: Any = values.down(start + top + i, j, lanes).astype(tile.dtype)
            moved[j, top + i] = difference = column + shift
            check.add_product(difference, nothing)
            if lost:
                lost[j, top + i] = cast(Value, two_sum(column, shift)[1])

    if values.contiguous[0]:
        for j in span(0, values.shape[1]):
            for top in span(0, length, 2 * lanes):
                copy(top, j)
    else:
        for top in span(0, length, 2 * lanes):
            for j in span(0, values.shape[1]):
                copy(top, j)
    for i in span(0, length, lanes):
        tile[0, i] = nothing.like(1.0)
    return (checks[0].get() + checks[lanes].get()).equals(0.0).all()


def _precondition(directions: Matrix, tile: Matrix, moved: Matrix) -> None:
    """Fills the tile's last rows. Each direction ends in its offset."""
    (count, _), width, lanes = directions.shape, moved.shape[0], _lanes(tile)

    def fill(k: Value, i: Value) -> None:
        block = block_product(
            lambda a, j: directions[k + a, j],
            lambda j, b: moved.along(j, i + b * lanes, lanes),
            (0, width),
            [[directions[k + a, width].filled(lanes)] * _ACROSS for a in range(_DOWN)],
        )
        for a, b in product(range(_DOWN), range(_ACROSS)):
            tile[tile.shape[0] - count + k + a, i + b * lanes] = block[a][b]

    for i in span(0, tile_rows(tile.dtype), _ACROSS * lanes):
        for k in span(0, count, _DOWN):
            fill(k, i)


def _precondition_exactly(directions: Matrix, tile: Matrix, moved: Matrix, lost: Matrix) -> None:
    """Each sum starts from a bias that outweighs its terms, so what a step added to it is exact.

    The rest of each product, which `fma` does not round, is carried beside it. The bias is each
    row's own, since a light row may be huge.
    """
    (count, _), width, lanes = directions.shape, moved.shape[0], _lanes(tile)
    for top in span(0, tile_rows(tile.dtype), _ACROSS * lanes):
        places = [top + i * lanes for i in range(_ACROSS)]
        for k in span(0, count):
            offset = directions[k, width].filled(lanes)
            biased, carries = (
                [Variable(start) for _ in places] for start in (offset.like(0.0), offset)
            )
            for j in span(0, width):
                size = abs(directions[k, j].filled(lanes)) * 4.0
                for i, total in zip(places, biased, strict=True):
                    total.add_product(size, abs(moved.along(j, i, lanes)))
            biases = [total.get() for total in biased]
            for j in span(0, width):
                entry = directions[k, j].filled(lanes)
                for i, total, carry in zip(places, biased, carries, strict=True):
                    before, column = total.get(), moved.along(j, i, lanes)
                    total.set(after := call("fma", entry, column, before))
                    rest = call("fma", entry, column, before - after)
                    carry.set(carry.get() + call("fma", entry, lost.along(j, i, lanes), rest))
            for i, total, carry, bias in zip(places, biased, carries, biases, strict=True):
                tile[tile.shape[0] - count + k, i] = (total.get() - bias) + carry.get()


def _weigh(
    weights: Matrix | None,
    start: Value,
    wanted: Value,
    tile: Matrix,
    moved: Matrix,
    flawed: Matrix,
) -> None:
    """Each row times the root of its weight, which is 0 if it is flawed or has been counted."""
    lanes = _lanes(tile)
    for i in span(0, wanted - start):
        tile[0, i] = tile[0, i].like(0.0)
    for i in span(0, tile_rows(tile.dtype), lanes):
        ones = tile.along(0, i, lanes)
        check = Variable(nothing := ones.like(0.0))
        for j in span(0, moved.shape[0]):
            check.add_product(moved.along(j, i, lanes), nothing)
        finite = check.get().equals(0.0)
        with when(~finite.all()):
            tile[0, i] = finite.choose(nothing, ones)
            for row in span(i, i + lanes):
                with when(tile[0, row] > 0.0):
                    flawed[0, 0] = count = flawed[0, 0] + 1
                    flawed[0, count] = start + row
        if weights:
            ones = ones * call("sqrt", weights.down(start + i, 0, lanes)).astype(tile.dtype)
        tile[0, i] = roots = finite.choose(ones, 0.0)
        for j in span(1, tile.shape[0]):
            tile[j, i] = finite.choose(tile.along(j, i, lanes) * roots, 0.0)


def _add_products(tile: Matrix, blank: Value, skip: Value, sums: Matrix, top: Value) -> None:
    """Adds the upper triangle of tile·tileᵀ to the sums from row `top`, less `skip` zero terms."""
    size, lanes = tile.shape[0], _lanes(tile)
    nothing = tile.along(0, 0, lanes).like(0.0)
    for panel in span(blank, size, _PANEL):
        for k in span(panel - blank, size, _ACROSS):
            for j in span(panel, least(k + _ACROSS, panel + _PANEL), _DOWN):
                block = [[Variable(nothing) for _ in range(_ACROSS)] for _ in range(_DOWN)]
                for i in span(skip // lanes * lanes, tile_rows(tile.dtype), lanes):
                    lefts = [tile.along(j + a, i, lanes) for a in range(_DOWN)]
                    for b in range(_ACROSS):
                        right = tile.along(k + b, i, lanes)
                        for row, left in zip(block, lefts, strict=True):
                            row[b].add_product(left, right)
                for a, row in enumerate(block):
                    found = totals([total.get() for total in row]).astype(np.float64)
                    sums[top + j + a, k] = sums.along(top + j + a, k, _ACROSS) + found
