"""The preconditioner for a pass, chosen from a pilot estimate of the spectrum.

A Gram matrix loses a direction in which the cloud is thin, because the products of the columns
cancel there. So each such direction is computed row by row, before anything is squared, as one
more column: a preconditioned column.
"""

from typing import NamedTuple

import numpy as np

from closefit.types import EPSILON, Floats, Mask
from ..spectrum import ZERO, Request, Spectrum
from ..vectors import column_norms, nonzero
from .splitting import slice_bits

PRODUCT_ERROR = 4.0
"""A preconditioned column is off by at most this many roundings of the columns in it."""
_CAUTION = 2.0
"""How much thinner than in the pilot estimate a component may be without a further round."""


class Preconditioner(NamedTuple):
    """What is done to each row before its products are summed."""

    origin: Floats
    origin_low: Floats
    """Counts along `directions` alone: no column is thinner than `origin`'s last digit."""
    directions: Floats
    """As rows, in the data's units. Each gives a preconditioned column."""
    slices: int = 1
    """How many slices each value is split into for its product with them."""
    equilibration: Floats | None = None
    """Powers of two that bring the squares of extreme columns into range."""
    dtype: str = "float64"
    thin: Mask = np.empty(0, bool)
    """Which of the pilot estimate's components the directions are."""


def precondition(
    pilot: Spectrum, request: Request, dtype: str = "float64", thin: Mask | None = None
) -> Preconditioner:
    """A direction along each thin component: by default, where squaring leaves too few digits."""
    centroid, width = pilot.centroid, len(pilot.norms)
    high, low = (centroid.high, centroid.low) if request.centred else np.zeros((2, width))
    extreme = (pilot.norms > 1e100) | ((pilot.norms > 0) & (pilot.norms < 1e-100))
    equilibration = _equilibration(pilot.norms) if extreme.any() else None

    origin = high.astype(dtype).astype(np.float64)
    if not len(pilot.singular):
        return Preconditioner(origin, low, pilot.vectors, 1, equilibration, dtype)

    rounding = pilot.rounding
    scales = request.error_scales(pilot.singular, pilot.singular > ZERO * rounding)
    amplification = column_norms((pilot.vectors * (pilot.norms / pilot.units)).T)
    condition = amplification / np.maximum(scales, nonzero(rounding))
    if thin is None:
        thin = _CAUTION * request.squaring_error * EPSILON * condition**2 > request.tolerance
    # Showing that a component is zero takes no extra digits.
    worst = condition[thin & (scales > ZERO / _CAUTION * rounding)].max(initial=0.0)
    shortfall = _CAUTION * PRODUCT_ERROR * EPSILON * worst / (request.tolerance * request.slack)
    slices = 1 + int(shortfall > 1) + int(shortfall > 2.0 ** slice_bits(width))

    return Preconditioner(origin, low, basis_of(pilot, thin), slices, equilibration, dtype, thin)


def basis_of(pilot: Spectrum, which: Mask | slice = slice(None)) -> Floats:
    """The components as directions in the data's units, each giving a column of modest size."""
    directions = pilot.vectors[which] / pilot.units
    return directions * _equilibration(nonzero(np.abs(directions) @ pilot.norms))[:, None]


def _equilibration(sizes: Floats) -> Floats:
    """Factors that bring each size close to 1, and round nothing."""
    return np.ldexp(1.0, -np.frexp(sizes)[1])
