"""Matrix products with more digits than float64 has, from ordinary BLAS calls.

Both factors are cut into short heads and a tail (after Ozaki, Ogita, Oishi and Rump). Heads
are whole numbers small enough that their products, and the sums of those, are exact.
"""

import math

import numpy as np

from closefit.sources import Block
from closefit.types import Array, Floats


def head_bits(width: int) -> int:
    """The bits in a head, and so the bits that each further piece adds to a product."""
    return (50 - math.ceil(math.log2(width))) // 2


def split_product(
    block: Block, moved: Array, origin: tuple[Floats, Floats], directions: Floats, pieces: int
) -> Array:
    """(rows − origin) · directionsᵀ, for `moved`, the same difference as float64 has it."""
    bits = head_bits(directions.shape[1])
    row_steps = _step(np.maximum(moved.max(axis=0), -moved.min(axis=0)), bits)
    directions = directions * row_steps
    steps = _step(np.abs(directions).max(axis=1), bits)

    # The difference is never formed: its terms are cut one by one, so nothing is rounded.
    terms = [block.floats() / row_steps, *(-part / row_steps for part in origin)]
    if block.low is not None:
        terms.append(block.low / row_steps)
    rest = directions.T / steps
    row_heads, heads, tails = [], [], [rest]
    for piece in range(pieces - 1):
        fineness = 2.0 ** (bits * piece)
        row_heads.append(_sum([_take_head(term, fineness) for term in terms]))
        rest = rest.copy()
        heads.append(_take_head(rest, fineness))
        tails.append(rest)

    product = 0.0
    for level in range(pieces - 1):  # largest first, while the running sum is still exact
        for piece in range(level + 1):
            product = product + row_heads[piece] @ heads[level - piece]
    small = _sum(terms) @ tails[0]
    for piece, head in enumerate(row_heads):
        small += head @ tails[-1 - piece]
    return (product + small) * steps


def _step(sizes: Floats, bits: int) -> Floats:
    """The power of two in which numbers up to each size have `bits` bits."""
    return np.ldexp(1.0, np.where(sizes > 0, np.frexp(sizes)[1] - bits, -500))


def _take_head(term: Array, fineness: float) -> Array:
    """Removes from `term`, and returns, its nearest multiple of 1 / fineness."""
    head = np.rint(term) if fineness == 1 else np.rint(term * fineness) / fineness
    term -= head
    return head


def _sum(terms: list[Array]) -> Array:
    """Adds into the first term, in an order in which the large parts cancel first."""
    total = terms[0]
    for term in terms[1:]:
        total += term
    return total
