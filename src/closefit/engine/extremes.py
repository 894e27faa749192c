"""The refusal of values and weights at the very ends of the range of float64."""

import math

import numpy as np

from closefit.errors import ClosefitError
from closefit.types import Floats
from .centroid import Centroid
from .summing import SAFE_NORM

_RANGE = 1e270  # beyond it or its reciprocal, a sum or its rounding error may leave 1e±308


def require_range(centroid: Centroid, norms: Floats, standardised: bool) -> None:
    """Refuses rows with these column norms, if overflow or underflow may have spoilt them."""
    if centroid.rows and not 1 / _RANGE < centroid.weight < _RANGE:
        raise ClosefitError(
            f"the weights add up to {centroid.weight:.1e}, at the end of the range of float64. "
            "Multiply them all by one number."
        )
    largest = norms.max()
    # Beside ordinary columns, a tiny one that is not scaled has no variance that float64 can hold.
    if not centroid.rows or (not standardised and 1 / SAFE_NORM < largest < SAFE_NORM):
        return
    root_weight = math.sqrt(centroid.weight)
    if not largest < _RANGE * min(root_weight, 1.0):
        raise ClosefitError("the values are too large for float64 to sum. Change the units.")
    # A column may seem constant only because its weighted values underflow.
    spreads = np.where(norms > 0, norms / root_weight, np.abs(centroid.high))
    if ((spreads > 0) & (spreads < 1 / _RANGE / min(root_weight, 1.0))).any():
        raise ClosefitError("the values are too small to keep their digits. Change the units.")
