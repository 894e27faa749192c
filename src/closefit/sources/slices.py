"""Ways to cut and sample a range of rows."""

from collections.abc import Iterator

import numpy as np

from closefit.types import Floats, Indices

_GOLDEN = 0.6180339887498949
_WAKING_NANOSECONDS, _SHARE_NANOSECONDS = 1e6, 2e6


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


def shares(rows: int, nanoseconds: float, least: int) -> Iterator[slice]:
    """Slices for threads, by the work alone, so that results do not depend on the machine.

    There are two once the work repays waking threads, and more while each has `least` rows.
    """
    pairs = min(int(nanoseconds / _SHARE_NANOSECONDS) ** 0.5, rows / (2 * least))
    count = 2 * max(int(pairs), 1) if nanoseconds > _WAKING_NANOSECONDS and rows > 1 else 1
    return (slice(rows * i // count, rows * (i + 1) // count) for i in range(count))
