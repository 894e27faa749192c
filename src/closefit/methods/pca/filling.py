"""Which missing values can be filled, and how low a fill may go."""

from typing import NamedTuple

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.sources import Block
from closefit.transforms import Chain
from closefit.types import Floats, Indices

_TELLING = 8
"""So many values are all positive by chance once in 256 times, if either sign is as likely."""

_FIRST_ROWS = 64
"""These nearly always hold that many positive values, which spares counting the others."""


class Lows(NamedTuple):
    """Each column's least value, and how many positive values it has, counted up to `_TELLING`."""

    least: Floats
    positive: Indices

    @classmethod
    def of(cls, block: Block) -> "Lows":
        values = block.without_zero_weights().dense().floats()
        positive = (values[:_FIRST_ROWS] > 0).sum(axis=0)
        if (positive < _TELLING).any():
            positive = (values > 0).sum(axis=0)
        return cls(np.fmin.reduce(values, initial=np.inf), positive)

    def plus(self, other: "Lows") -> "Lows":
        return Lows(np.fmin(self.least, other.least), self.positive + other.positive)

    @property
    def floors(self) -> Floats:
        """The least fill: for a column that is never negative, half of its least value."""
        is_never_negative = (self.least >= 0) & (self.positive >= _TELLING)
        return np.where(is_never_negative, self.least / 2, -np.inf)


def check_fillable(chain: Chain) -> None:
    """Refuses steps after which a fill could not be traced back to its cell."""
    if not chain.inverts_by_cell:
        raise ClosefitError(
            f"gaps cannot be filled after {option('preprocess', ','.join(chain.names))}, which "
            f"spreads them along the row. Fill them first, with {option('preprocess', 'log')} or "
            "no step."
        )
