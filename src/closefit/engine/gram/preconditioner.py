"""Chooses the lens for a pass, from a rough spectrum."""

from typing import NamedTuple

import numpy as np

from closefit.engine.gram.products import Lens
from closefit.engine.gram.splitting import head_bits
from closefit.engine.spectrum import ZERO, Request, Spectrum
from closefit.engine.vectors import column_lengths, nonzero
from closefit.types import EPSILON, Floats, Mask

GRAM_ERROR = 3.0
"""A Gram matrix's entries are off by about this many roundings of their columns' lengths."""
PROBE_ERROR = 4.0
"""A probe's singular value is off by at most this many roundings of the columns in it."""
_CAUTION = 2.0
"""How much thinner than in the rough spectrum a component may be without a further round."""


class Aim(NamedTuple):
    """A lens, and the components that it was aimed with."""

    lens: Lens
    probed: Mask
    """The components that are the lens's probes."""
    rough: Spectrum


def basis_of(rough: Spectrum) -> Floats:
    """The components as directions in the data's units, each giving a column of modest size."""
    directions = rough.vectors / rough.units
    return directions * _gains_for(nonzero(np.abs(directions) @ rough.lengths))[:, None]


def aim_at(rough: Spectrum, request: Request, dtype: str = "float64") -> Aim:
    """A lens with a probe along each component that a Gram matrix would blur."""
    centroid, width = rough.centroid, len(rough.lengths)
    high, low = (centroid.high, centroid.low) if request.centred else np.zeros((2, width))
    extreme = (rough.lengths > 1e100) | ((rough.lengths > 0) & (rough.lengths < 1e-100))
    gains = _gains_for(rough.lengths) if extreme.any() else None

    yardsticks, rounding = request.yardsticks(rough.singular), rough.rounding
    reach = column_lengths((rough.vectors * (rough.lengths / rough.units)).T)
    thinness = reach / np.maximum(yardsticks, nonzero(rounding))
    probed = _CAUTION * GRAM_ERROR * EPSILON * np.square(thinness) > request.tolerance
    # Showing that a component is zero takes no extra digits.
    thinnest = thinness[probed & (yardsticks > ZERO / _CAUTION * rounding)].max(initial=0.0)
    shortfall = _CAUTION * PROBE_ERROR * EPSILON * thinnest / request.tolerance
    pieces = 1 + int(shortfall > 1) + int(shortfall > 2.0 ** head_bits(width))

    origin = high.astype(dtype).astype(np.float64)
    return Aim(Lens(origin, low, basis_of(rough)[probed], pieces, gains, dtype), probed, rough)


def _gains_for(sizes: Floats) -> Floats:
    """Gains that bring each size close to 1, and round nothing."""
    return np.ldexp(1.0, -np.frexp(sizes)[1])
