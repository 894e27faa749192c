"""Ways to cut and sample a range of rows."""

from collections.abc import Iterator

import numpy as np

from closefit.types import Floats, Indices

_GOLDEN = 0.6180339887498949


def spread(rows: int, wanted: int) -> slice:
    """About `wanted` of `rows` rows, evenly spaced."""
    return slice(0, rows, max(rows // wanted, 1))


def golden_sequence(positions: Indices) -> Floats:
    """The golden-ratio sequence at each position: evenly spread from 0 to 1, with no period."""
    return positions.astype(np.float64) * _GOLDEN % 1


def even_slices(rows: int, most: int) -> Iterator[slice]:
    """Slices of equal length, and of even number if worth sharing, so that threads end together."""
    count = -(-rows // most)
    if 2 * rows > most:
        count += count % 2
    return (slice(rows * i // count, rows * (i + 1) // count) for i in range(count))
