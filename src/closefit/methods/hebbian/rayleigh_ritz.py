"""Checks what a layer has learned against rows that can be read again."""

import numpy as np

from closefit.engine import Spectrum
from closefit.engine.dense import symmetric_svd
from closefit.engine.krylov.operator import GramOperator
from closefit.engine.vectors import nonzero
from closefit.types import Floats


def surveyed(operator: GramOperator, frame: Floats, k: int) -> tuple[Spectrum, float]:
    """The best components within a frame, from one pass, and their likely angle from the truth."""
    products = operator.times(frame)[0]
    singular, rotation = symmetric_svd(products @ frame.T)
    vectors, values = rotation @ frame, singular**2
    residuals = (rotation @ products - values[:, None] * vectors)[:k]
    # What the frame lacks lies along components no larger than its own smallest.
    gaps = values[:k] - (values[-1] if len(values) > k else 0.0)
    live = values[:k] > 1e-14 * values[0]
    tangent = np.linalg.norm(residuals * (live / nonzero(gaps))[:, None], 2)
    spectrum = operator.spectrum(np.where(live, values[:k], 0.0), vectors[:k], "learned")
    return spectrum, float(np.arctan(tangent))
