"""The products of a pass over short rows, where BLAS spends its time on overhead.

Rows are copied, a few hundred at a time, into a *tile* that stays in cache. It has a row for
each column of the products, so that every step runs along whole lanes.
"""

import math
from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from closefit.runtime.compiling import LINE, aligned, given, held, inner, kernel
from closefit.runtime.lanes import (
    LANES,
    STRIP,
    Lanes,
    Three,
    Two,
    absolute,
    filled,
    fused,
    load,
    load_down,
    mul_add,
    prefetch,
    store,
    total,
)
from closefit.types import Array, Floats
from .. import centroid

_TILE = 256
_TILES_PER_SUM = 16
_OVERHANG = 3
"""The rows by which the last block of products may run past the tile's."""


two_sum = inner(centroid.two_sum)


def narrow_gram(
    values: Array, weights: Floats, origin: Floats, offsets: Floats, directions: Floats, exact: bool
) -> Floats:
    """The Gram matrix of [1, values − origin, (values − origin)·directionsᵀ − offsets].

    `weights` may be empty. With `exact`, the last columns are computed in twice the precision.
    """
    values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    size = 1 + len(origin) + len(directions)
    stride = _TILE + LINE  # a spare line keeps the rows out of each other's cache sets
    tile, lost = aligned(size + _OVERHANG, stride), aligned(len(origin), stride)
    gram, carry, part = np.zeros((3, len(tile), len(tile)))
    sweep = _compiled(values.dtype.name)
    sweep(values, weights, origin, offsets, directions, exact, tile, lost, gram, carry, part)
    return gram[:size, :size]


@cache
def _compiled(dtype: str) -> Callable[..., None]:
    read, written = (given(1), given(1), given(1), given(2), numba.boolean), (held(2),) * 5
    return kernel(given(2, dtype), *read, *written)(_sweep)


def _sweep(
    values: Array,
    weights: Floats,
    origin: Floats,
    offsets: Floats,
    directions: Floats,
    exact: bool,
    tile: Floats,
    lost: Floats,
    gram: Floats,
    carry: Floats,
    part: Floats,
) -> None:
    """A few tiles add up in `part`, and the parts in `gram`, with its roundings in `carry`."""
    rows, size = len(values), len(gram) - _OVERHANG
    for i in range(_TILE):
        tile[0, i] = 1.0
    for start in range(0, rows, _TILE):
        _transpose(values, start, origin, exact, tile, lost)
        if exact:
            _precondition_exactly(tile, lost, directions, offsets)
        else:
            _precondition(tile, directions, offsets)
        if len(weights) or start + _TILE > rows:
            _weigh(tile, weights, start, rows)
        _add_products(tile, size, part, values, start + _TILE)
        if start + _TILE >= rows or (start // _TILE + 1) % _TILES_PER_SUM == 0:
            for j in range(size):
                for k in range(j + 1):
                    gram[j, k], error = two_sum(gram[j, k], part[j, k])
                    carry[j, k], part[j, k] = carry[j, k] + error, 0.0
    for j in range(size):
        for k in range(j + 1):
            gram[j, k] = gram[k, j] = gram[j, k] + carry[j, k]


@inner
def _transpose(
    values: Array, start: int, origin: Floats, exact: bool, tile: Floats, lost: Floats
) -> None:
    """The rows from `start`, less the origin; past the end, the last row again.

    With `exact`, `lost` gets what the subtraction rounds away.
    """
    rows, width = values.shape
    if start + _TILE > rows:
        for j in range(width):
            for i in range(_TILE):
                tile[1 + j, i], error = two_sum(values[min(start + i, rows - 1), j], -origin[j])
                lost[j, i] = error
        return
    for top in range(0, _TILE, STRIP):
        for j in range(width):
            shift = filled(-origin[j])
            for i in range(top, top + STRIP, LANES):
                moved, errors = two_sum(load_down(values, start + i, j), shift)
                store(tile, 1 + j, i, moved)
                if exact:
                    store(lost, j, i, errors)


@inner
def _precondition(tile: Floats, directions: Floats, offsets: Floats) -> None:
    count, width = directions.shape
    for i in range(0, _TILE, STRIP):
        for k in range(count):
            a = b = c = d = filled(-offsets[k])
            for j in range(width):
                entry = filled(directions[k, j])
                a = mul_add(entry, load(tile, 1 + j, i), a)
                b = mul_add(entry, load(tile, 1 + j, i + LANES), b)
                c = mul_add(entry, load(tile, 1 + j, i + 2 * LANES), c)
                d = mul_add(entry, load(tile, 1 + j, i + 3 * LANES), d)
            for lane, sums in enumerate((a, b, c, d)):
                store(tile, 1 + width + k, i + lane * LANES, sums)


@inner
def _precondition_exactly(tile: Floats, lost: Floats, directions: Floats, offsets: Floats) -> None:
    """Each sum starts from a bias that outweighs its terms, so what a step added to it is exact.

    The rest of each product, which `fused` does not round, is carried beside it.
    """
    count, width = directions.shape
    for i in range(0, _TILE, STRIP):
        for k in range(count):
            biases, less = _biases(tile, i, directions, k), filled(-offsets[k])
            a, b, c, d = (biases[0], less), (biases[1], less), (biases[2], less), (biases[3], less)
            for j in range(width):
                entry = filled(directions[k, j])
                a = _exact_step(a, entry, tile, lost, j, i)
                b = _exact_step(b, entry, tile, lost, j, i + LANES)
                c = _exact_step(c, entry, tile, lost, j, i + 2 * LANES)
                d = _exact_step(d, entry, tile, lost, j, i + 3 * LANES)
            for lane, (biased, carry) in enumerate((a, b, c, d)):
                store(tile, 1 + width + k, i + lane * LANES, (biased - biases[lane]) + carry)


@inner
def _biases(tile: Floats, i: int, directions: Floats, k: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Four times the sum of the terms' sizes, for each row by itself: a light one may be huge."""
    a = b = c = d = filled(0.0)
    for j in range(directions.shape[1]):
        entry = filled(4 * abs(directions[k, j]))
        a = mul_add(entry, absolute(load(tile, 1 + j, i)), a)
        b = mul_add(entry, absolute(load(tile, 1 + j, i + LANES)), b)
        c = mul_add(entry, absolute(load(tile, 1 + j, i + 2 * LANES)), c)
        d = mul_add(entry, absolute(load(tile, 1 + j, i + 3 * LANES)), d)
    return a, b, c, d


@inner
def _exact_step(sums: Two, entry: Lanes, tile: Floats, lost: Floats, j: int, i: int) -> Two:
    (before, carry), value = sums, load(tile, 1 + j, i)
    after = fused(entry, value, before)
    return after, carry + fused(entry, load(lost, j, i), fused(entry, value, before - after))


@inner
def _weigh(tile: Floats, weights: Floats, start: int, rows: int) -> None:
    """Each row times the root of its weight, which is 0 past the end."""
    for i in range(_TILE):
        if start + i >= rows:
            tile[0, i] = 0.0
        elif len(weights):
            tile[0, i] = math.sqrt(weights[start + i])
    for j in range(1, len(tile)):
        for i in range(0, _TILE, LANES):
            store(tile, j, i, load(tile, j, i) * load(tile, 0, i))


@inner
def _add_products(tile: Floats, size: int, out: Floats, values: Array, coming: int) -> None:
    """Adds the lower triangle of tile·tileᵀ, 4 × 3 entries at a time so that loads are shared.

    Meanwhile the rows of `values` from `coming` on are fetched, a few lines before each block.
    """
    blocks, place = size * (size + 6) // 24 + 1, (coming, 0)  # about as many as the loops make
    for k in range(0, size, 3):
        for j in range(k, size, 4):
            place = _fetch_share(values, place, blocks)
            a = b = c = d = filled(0.0), filled(0.0), filled(0.0)
            for i in range(0, _TILE, LANES):
                three = load(tile, k, i), load(tile, k + 1, i), load(tile, k + 2, i)
                a = _step(a, load(tile, j, i), three)
                b = _step(b, load(tile, j + 1, i), three)
                c = _step(c, load(tile, j + 2, i), three)
                d = _step(d, load(tile, j + 3, i), three)
            _add_totals(out, j, k, a)
            _add_totals(out, j + 1, k, b)
            _add_totals(out, j + 2, k, c)
            _add_totals(out, j + 3, k, d)


@inner
def _fetch_share(values: Array, place: tuple[int, int], shares: int) -> tuple[int, int]:
    """Asks for one share of a tile's cache lines, and gives the cell at which the next starts."""
    (row, column), width = place, values.shape[1]
    by_rows = abs(values.strides[1]) < abs(values.strides[0])
    down, across = (max(LINE // width, 1), LINE) if by_rows else (LINE, 1)
    for _ in range(_TILE // down * -(-width // across) // shares + 1):
        prefetch(values, row, column)
        row, column = (row, column + across) if column + across < width else (row + down, 0)
    return row, column


@inner
def _step(sums: Three, one: Lanes, three: Three) -> Three:
    return (
        mul_add(one, three[0], sums[0]),
        mul_add(one, three[1], sums[1]),
        mul_add(one, three[2], sums[2]),
    )


@inner
def _add_totals(out: Floats, j: int, k: int, sums: Three) -> None:
    out[j, k] += total(sums[0])
    out[j, k + 1] += total(sums[1])
    out[j, k + 2] += total(sums[2])
