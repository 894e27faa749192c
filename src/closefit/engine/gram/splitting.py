"""Matrix products with more digits than float64 has, from ordinary BLAS calls.

This is error-free splitting (Ozaki, Ogita, Oishi and Rump, 2012). Both factors are cut into short
slices and a tail. Slices are whole numbers so small that their products, and their sums, are exact.
"""

import math
from functools import reduce
from operator import iadd

import numpy as np

from closefit.sources import Block, host
from closefit.types import Array, Floats
from .preconditioner import Preconditioner

_EXACT_BITS = 50  # the 53 of float64, less three for the carries of adding terms and products
_ZERO_EXPONENT = -500  # for a column of zeros: too small to matter, yet it does not square to 0


def slice_bits(width: int) -> int:
    """The bits in a slice, such that a sum of `width` products of two slices is exact."""
    return (_EXACT_BITS - math.ceil(math.log2(width))) // 2


def split_product(block: Block, moved: Array, by: Preconditioner) -> Array:
    """A block's preconditioned columns, (rows − origin) · directionsᵀ, in extra precision.

    `moved` is the same difference as float64 has it, and only sets the scale of each column.
    """
    xp, put = block.xp, block.put
    bits = slice_bits(len(by.origin))
    row_scales = None
    if block.weights is not None:  # a light row may be huge, and must not coarsen the other slices
        row_scales = put(_step(np.sqrt(block.weights), 0)[:, None])
        moved = moved * row_scales
    column_sizes = host(xp.maximum(xp.max(moved, axis=0), -xp.min(moved, axis=0)))
    column_steps = _step(column_sizes, bits)
    directions = by.directions * column_steps
    direction_steps = _step(np.abs(directions).max(axis=1), bits)

    # The difference is never formed: its terms are cut one by one, so nothing is rounded. They are
    # added in this order, in which the large parts cancel first.
    terms = [
        block.floats() / put(column_steps),
        put(-by.origin / column_steps),
        put(-by.origin_low / column_steps),
    ]
    if block.low is not None:
        terms.append(block.low / put(column_steps))
    if row_scales is not None:
        terms = [term * row_scales for term in terms]

    in_steps = _sliced_product(terms, put(directions.T / direction_steps), by.slices, bits, block)
    product = in_steps * put(direction_steps)
    if row_scales is not None:
        product = product / row_scales
    return product


def _sliced_product(terms: list[Array], right: Array, slices: int, bits: int, like: Block) -> Array:
    """(Σ terms) · right, for factors whose whole parts have `bits` bits. Overwrites the terms."""
    left_slices, right_slices = [], []
    right_tails = [right]  # what is left of `right` after 0, 1, … slices
    for i in range(slices - 1):
        fineness = 2.0 ** (bits * i)
        cuts = [_cut(term, fineness, like) for term in terms]
        left_slices.append(reduce(iadd, [leading for leading, _ in cuts]))
        terms = [tail for _, tail in cuts]
        leading, tail = _cut(like.xp.asarray(right_tails[-1], copy=True), fineness, like)
        right_slices.append(leading)
        right_tails.append(tail)

    exact: Array = 0.0
    for level in range(slices - 1):  # largest first, while the running sum is still exact
        for i in range(level + 1):
            exact = exact + left_slices[i] @ right_slices[level - i]
    small = reduce(iadd, terms) @ right
    for i, left_slice in enumerate(left_slices):
        small += left_slice @ right_tails[-1 - i]
    return exact + small


def _step(sizes: Floats, bits: int) -> Floats:
    """The power of two in which numbers up to each size have `bits` bits."""
    return np.ldexp(1.0, np.where(sizes > 0, np.frexp(sizes)[1] - bits, _ZERO_EXPONENT))


def _cut(term: Array, fineness: float, like: Block) -> tuple[Array, Array]:
    """The nearest multiple of 1 / fineness, and the rest, for which `term` may be overwritten."""
    xp = like.xp
    leading = xp.round(term) if fineness == 1 else xp.round(term * fineness) / fineness
    term -= leading
    return leading, term
