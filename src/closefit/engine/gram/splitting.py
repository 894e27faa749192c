"""Matrix products with more digits than float64 has, from ordinary BLAS calls.

Both factors are cut into short heads and a tail (after Ozaki, Ogita, Oishi and Rump). Heads
are whole numbers small enough that their products, and the sums of those, are exact.
"""

import math
from typing import Any

import numpy as np

from closefit.sources import Block, host
from closefit.types import Array, Floats


def head_bits(width: int) -> int:
    """The bits in a head, and so the bits that each further piece adds to a product."""
    return (50 - math.ceil(math.log2(width))) // 2


def split_product(
    block: Block, moved: Array, origin: tuple[Floats, Floats], directions: Floats, pieces: int
) -> Array:
    """(rows − origin) · directionsᵀ, for `moved`, the same difference as float64 has it."""
    xp, put, bits = block.xp, block.put, head_bits(directions.shape[1])
    # A light row may be huge, and must not coarsen the heads of the others.
    gains = None if block.weights is None else put(_step(np.sqrt(block.weights), 0)[:, None])
    moved = moved if gains is None else moved * gains
    row_steps = _step(host(xp.maximum(xp.max(moved, axis=0), -xp.min(moved, axis=0))), bits)
    directions = directions * row_steps
    steps = _step(np.abs(directions).max(axis=1), bits)

    # The difference is never formed: its terms are cut one by one, so nothing is rounded.
    terms = [block.floats() / put(row_steps), *(put(-part / row_steps) for part in origin)]
    if block.low is not None:
        terms.append(block.low / put(row_steps))
    terms = terms if gains is None else [term * gains for term in terms]
    rest = put(directions.T / steps)
    row_heads, heads, tails = [], [], [rest]
    for piece in range(pieces - 1):
        fineness = 2.0 ** (bits * piece)
        row_heads.append(_sum([_take_head(term, fineness, xp) for term in terms]))
        rest = xp.asarray(rest, copy=True)
        heads.append(_take_head(rest, fineness, xp))
        tails.append(rest)

    product: Array = 0.0
    for level in range(pieces - 1):  # largest first, while the running sum is still exact
        for piece in range(level + 1):
            product = product + row_heads[piece] @ heads[level - piece]
    small = _sum(terms) @ tails[0]
    for piece, head in enumerate(row_heads):
        small += head @ tails[-1 - piece]
    product = (product + small) * put(steps)
    return product if gains is None else product / gains


def _step(sizes: Floats, bits: int) -> Floats:
    """The power of two in which numbers up to each size have `bits` bits."""
    return np.ldexp(1.0, np.where(sizes > 0, np.frexp(sizes)[1] - bits, -500))


def _take_head(term: Array, fineness: float, xp: Any) -> Array:
    """Removes from `term`, and returns, its nearest multiple of 1 / fineness."""
    head = xp.round(term) if fineness == 1 else xp.round(term * fineness) / fineness
    term -= head
    return head


def _sum(terms: list[Array]) -> Array:
    """Adds into the first term, in an order in which the large parts cancel first."""
    total = terms[0]
    for term in terms[1:]:
        total += term
    return total
