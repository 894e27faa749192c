"""Refuses work that cannot fit, before it starts."""

import math
import os
from functools import cache

from closefit.errors import ClosefitError, option


class TooLarge(ClosefitError):
    """A request that cannot fit in memory."""


@cache
def memory() -> float:
    """The machine's, in bytes."""
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(values: float, what: str) -> None:
    """Refuses work that would hold more float64 values than the machine can."""
    if 8 * values > memory():
        raise TooLarge(
            f"{what} would take {8 * values / 1e9:,.0f} GB, and this machine has "
            f"{memory() / 1e9:,.0f}. Ask pca for a few components, as with {option('k', 50)}, "
            f"or choose fewer columns with {option('columns', '…')}."
        )
