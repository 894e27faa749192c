"""Matrix products with more digits than float64 has, from ordinary BLAS calls.

This is error-free splitting (Ozaki, Ogita, Oishi and Rump, 2012). Both factors are cut into short
slices and a tail. Slices are whole numbers so small that their products, and their sums, are exact.
"""

import math
from typing import Any

import numpy as np

from closefit.sources import Block, host
from closefit.types import Array, Floats


def slice_bits(width: int) -> int:
    """The bits in a slice, and so the bits that each further one adds to a product."""
    return (50 - math.ceil(math.log2(width))) // 2


def split_product(
    block: Block, moved: Array, origin: tuple[Floats, Floats], directions: Floats, slices: int
) -> Array:
    """(rows − origin) · directionsᵀ, for `moved`, the same difference as float64 has it."""
    xp, put, bits = block.xp, block.put, slice_bits(directions.shape[1])
    # A light row may be huge, and must not coarsen the slices of the others.
    scales = None if block.weights is None else put(_step(np.sqrt(block.weights), 0)[:, None])
    moved = moved if scales is None else moved * scales
    row_steps = _step(host(xp.maximum(xp.max(moved, axis=0), -xp.min(moved, axis=0))), bits)
    directions = directions * row_steps
    steps = _step(np.abs(directions).max(axis=1), bits)

    # The difference is never formed: its terms are cut one by one, so nothing is rounded.
    terms = [block.floats() / put(row_steps), *(put(-part / row_steps) for part in origin)]
    if block.low is not None:
        terms.append(block.low / put(row_steps))
    terms = terms if scales is None else [term * scales for term in terms]
    rest = put(directions.T / steps)
    row_slices, direction_slices, tails = [], [], [rest]
    for i in range(slices - 1):
        fineness = 2.0 ** (bits * i)
        leading, terms = map(list, zip(*(_cut(term, fineness, xp) for term in terms), strict=True))
        row_slices.append(_sum(leading))
        direction_slice, rest = _cut(xp.asarray(rest, copy=True), fineness, xp)
        direction_slices.append(direction_slice)
        tails.append(rest)

    product: Array = 0.0
    for level in range(slices - 1):  # largest first, while the running sum is still exact
        for i in range(level + 1):
            product = product + row_slices[i] @ direction_slices[level - i]
    small = _sum(terms) @ tails[0]
    for i, row_slice in enumerate(row_slices):
        small += row_slice @ tails[-1 - i]
    product = (product + small) * put(steps)
    return product if scales is None else product / scales


def _step(sizes: Floats, bits: int) -> Floats:
    """The power of two in which numbers up to each size have `bits` bits."""
    return np.ldexp(1.0, np.where(sizes > 0, np.frexp(sizes)[1] - bits, -500))


def _cut(term: Array, fineness: float, xp: Any) -> tuple[Array, Array]:
    """The nearest multiple of 1 / fineness, and the rest, for which `term` may be overwritten."""
    leading = xp.round(term) if fineness == 1 else xp.round(term * fineness) / fineness
    term -= leading
    return leading, term


def _sum(terms: list[Array]) -> Array:
    """Adds into the first term, in an order in which the large parts cancel first."""
    total = terms[0]
    for term in terms[1:]:
        total += term
    return total
