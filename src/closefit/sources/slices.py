"""Ways to cut a range of rows into parts."""

from collections.abc import Iterator

_WAKING_NANOSECONDS = 1e6
"""Less work than this does not repay waking a second thread."""

_SHARE_NANOSECONDS = 2e6
"""The work from which a thread's share is cut again, so that no thread waits long at the end."""


def even_slices(rows: int, most: int) -> Iterator[slice]:
    """Slices of equal length, with at most `most` rows each.

    Their number is even once the rows are worth sharing, so that two threads end together.
    """
    count = -(-rows // most)
    if 2 * rows > most:
        count += count % 2
    return _equal_parts(rows, count)


def shares(rows: int, nanoseconds: float, least: int) -> Iterator[slice]:
    """Slices for threads. They depend on the work alone, so results are the same on any machine.

    There are two once the work repays waking threads, and more while each has `least` rows.
    """
    if nanoseconds <= _WAKING_NANOSECONDS or rows <= 1:
        return _equal_parts(rows, 1)
    pairs = min(int(nanoseconds / _SHARE_NANOSECONDS) ** 0.5, rows / (2 * least))
    return _equal_parts(rows, 2 * max(int(pairs), 1))


def _equal_parts(rows: int, count: int) -> Iterator[slice]:
    return (slice(rows * i // count, rows * (i + 1) // count) for i in range(count))
