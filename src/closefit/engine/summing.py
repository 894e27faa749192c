"""How much long sums round."""

import numpy as np

from closefit.sources import Block, host
from closefit.types import Array, Floats

SQUARING_ERROR = 3.0
"""A Gram matrix's entries are off by about this many roundings of their columns' norms."""
_ALIKE = 100.0
"""So many more where all terms are equal, and their errors add up and do not cancel."""
_SAMPLE = 128
_SHUFFLED = np.argsort(np.sin(np.arange(2.0 * _SAMPLE) ** 2))


def squaring_error(rows: Array, block: Block) -> float:
    """That error for rows like these: ratings, flags and runs of equal rows repeat their terms."""
    picks = np.arange(0, rows.shape[0], max(rows.shape[0] // _SAMPLE, 1))
    # In a shuffled order, since neighbours would miss rows that come in a cycle.
    few, xp = block.pick(rows, picks[_SHUFFLED[len(picks) > _SHUFFLED]], 0), block.xp
    lags = range(1, min(5, len(picks)))
    pairs = xp.concat([few[:0, :] == 0, *(few[lag:, :] == few[:-lag, :] for lag in lags)])
    if pairs.shape[0] and not xp.any(pairs):
        return SQUARING_ERROR
    counts = host(xp.count_nonzero(pairs, axis=0))
    repeats = counts * (counts > 1) / max(pairs.shape[0], 1)  # one match may be chance
    # A constant column has no error, but where all seem so the sample has met a run.
    varying = repeats[repeats < 1]
    return SQUARING_ERROR + _ALIKE * float(np.sqrt(varying.max() if len(varying) else 1.0))


def exact_sums(shares: Array, rows: Array, block: Block) -> Floats:
    """shares · rows for equal shares, with the leading digits summed apart, where none rounds."""
    xp = block.xp
    sizes = host(xp.max(xp.abs(rows), axis=0))
    coarse = block.put(np.ldexp(1.0, np.minimum(np.frexp(sizes)[1] + 28, 1000)))
    leading = (rows + coarse) - coarse
    sums: Floats = host(shares @ leading) + host(shares @ (rows - leading))
    return sums
