"""The products of a `Lens` for short rows, where BLAS spends its time on overhead."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from closefit.engine.kernels import VECTORISE, aligned, given, kernel
from closefit.types import Floats

_TILE = 256
_PADDING = 8  # keeps a tile's rows out of each other's cache sets


@intrinsic  # type: ignore[untyped-decorator]
def _fused_multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda _context, builder, _signature, arguments: builder.fma(*arguments)


@kernel()
def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@kernel()
def _transpose(rows: Floats, shift: Floats, columns: Floats) -> None:
    """columns = (rows − shift)ᵀ, four at a time so that each cache line is fetched less often."""
    count, width = rows.shape
    for j in range(0, width - 3, 4):
        a, b, c, d = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        p, q, r, s = shift[j], shift[j + 1], shift[j + 2], shift[j + 3]
        for i in range(count):
            a[i], b[i] = rows[i, j] - p, rows[i, j + 1] - q
            c[i], d[i] = rows[i, j + 2] - r, rows[i, j + 3] - s
    for j in range(width - width % 4, width):
        a, p = columns[j], shift[j]
        for i in range(count):
            a[i] = rows[i, j] - p


@kernel(fastmath=VECTORISE)
def _probe(out: Floats, columns: Floats, direction: Floats, offset: float, count: int) -> None:
    for i in range(count):
        out[i] = -offset
    for j in range(len(direction)):
        column, entry = columns[j], direction[j]
        for i in range(count):
            out[i] += entry * column[i]


@kernel()
def _exact_probe(
    out: Floats, columns: Floats, errors: Floats, direction: Floats, offset: float, count: int
) -> None:
    """The dot products in twice the precision, with `errors` what each column lost."""
    carry = errors[-1]
    for i in range(count):
        out[i], carry[i] = 0.0, -offset
    for j in range(len(direction)):
        column, error, entry = columns[j], errors[j], direction[j]
        for i in range(count):
            product = entry * column[i]
            out[i], lost = _two_sum(out[i], product)
            carry[i] += lost + _fused_multiply_add(entry, column[i], -product) + entry * error[i]
    for i in range(count):
        out[i] += carry[i]


@kernel(fastmath=VECTORISE)
def _dot_products(tile: Floats, size: int, count: int, out: Floats) -> None:
    """The lower triangle of tile·tileᵀ, eight entries at a time so that loads are shared."""
    for k in range(0, size, 4):
        p, q, r, s = tile[k], tile[k + 1], tile[k + 2], tile[k + 3]
        for j in range(k, size, 2):
            a, b = tile[j], tile[j + 1]
            ap = aq = ar = as_ = bp = bq = br = bs = 0.0
            for i in range(count):
                ap, aq = ap + a[i] * p[i], aq + a[i] * q[i]
                ar, as_ = ar + a[i] * r[i], as_ + a[i] * s[i]
                bp, bq = bp + b[i] * p[i], bq + b[i] * q[i]
                br, bs = br + b[i] * r[i], bs + b[i] * s[i]
            out[j, k], out[j, k + 1], out[j, k + 2], out[j, k + 3] = ap, aq, ar, as_
            out[j + 1, k], out[j + 1, k + 1], out[j + 1, k + 2], out[j + 1, k + 3] = bp, bq, br, bs


@kernel(given(2), given(1), given(1), given(1), given(2), numba.boolean)
def narrow_gram(
    values: Floats, weights: Floats, origin: Floats, origin_low: Floats, probes: Floats, exact: bool
) -> Floats:
    """The Gram matrix of [1, values − origin, probes]; `weights` may be empty."""
    rows, width = values.shape
    size = 1 + width + len(probes)
    padded = (size + 3) // 4 * 4
    tile = aligned(padded, _TILE + _PADDING)
    errors = aligned(width + 1, _TILE + _PADDING)
    gram = np.zeros((padded, padded))
    part, carry = gram.copy(), gram.copy()
    tile[0] = 1.0
    shift = origin * (0.0 if exact else 1.0)
    offsets = (probes * origin_low).sum(axis=1)

    for start in range(0, rows, _TILE):
        count = min(_TILE, rows - start)
        _transpose(values[start : start + count], shift, tile[1:])
        if exact:
            for j in range(width):
                column, error, value = tile[1 + j], errors[j], origin[j]
                for i in range(count):
                    column[i], error[i] = _two_sum(column[i], -value)
        for k in range(len(probes)):
            if exact:
                _exact_probe(tile[1 + width + k], tile[1:], errors, probes[k], offsets[k], count)
            else:
                _probe(tile[1 + width + k], tile[1:], probes[k], offsets[k], count)
        if len(weights):
            for i in range(count):
                tile[0, i] = np.sqrt(weights[start + i])
            for j in range(1, size):
                for i in range(count):
                    tile[j, i] *= tile[0, i]
        _dot_products(tile, size, count, part)
        for j in range(size):
            for k in range(j + 1):
                gram[j, k], lost = _two_sum(gram[j, k], part[j, k])
                carry[j, k] += lost

    for j in range(size):
        for k in range(j + 1):
            gram[j, k] = gram[k, j] = gram[j, k] + carry[j, k]
    return gram[:size, :size]
