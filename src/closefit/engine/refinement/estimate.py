"""A spectrum from the sums of a pass, and how far it can be trusted."""

import math
from typing import NamedTuple

import numpy as np

from closefit.types import EPSILON, Floats, Mask
from ..gram.preconditioner import Preconditioner
from ..gram.splitting import slice_bits
from ..spectrum import ZERO, Request, Spectrum
from ..summing import SQUARING_ERROR, TOLERANCE
from ..vectors import column_norms

PRODUCT_ERROR = 4.0
"""A preconditioned column is off by at most this many roundings of the columns in it."""
CLEAR = 4.0
"""A component that is not wanted counts as real from so many times its error."""
_ENTRY_ERROR = 8.0  # an entry of a Gram matrix is off by up to so many roundings of itself
_UNSAMPLED = 4.0  # a sample may miss repeats, so digits beyond the promise are claimed with caution


class Estimate(NamedTuple):
    """A spectrum, and the two kinds of error in its singular values."""

    spectrum: Spectrum
    squaring_error: Floats
    """From squaring: each eigenvalue may be off by the square of this."""
    product_error: Floats
    """From rounding before squaring: each singular value may be off by this."""

    def noise(self) -> Mask:
        """The components that cannot be told from zero."""
        spectrum = self.spectrum
        return spectrum.singular <= np.maximum(ZERO * spectrum.rounding, self.squaring_error)

    def without_noise(self) -> Spectrum:
        """The spectrum with exact zeros for all components that may be noise, and its errors."""
        singular = self.spectrum.singular
        noise = self.noise() | (singular <= CLEAR * self.squaring_error)
        sizes = np.where(noise, np.inf, singular)
        errors = np.maximum(np.square(self.squaring_error / sizes), self.product_error / sizes)
        errors = errors.clip(min=np.minimum(_UNSAMPLED * errors, TOLERANCE))
        return self.spectrum.with_error(errors).without_noise(noise)

    def meets(self, request: Request) -> bool:
        """Whether each wanted component is either accurate or certainly zero."""
        singular = self.spectrum.singular
        root_tolerance = math.sqrt(request.tolerance)
        if (self.squaring_error < root_tolerance * singular).all() and not self.product_error.any():
            return True
        scales = request.error_scales(singular, ~self.noise())
        allowed = root_tolerance * scales
        accurate = self.squaring_error <= allowed
        accurate &= self.product_error <= request.tolerance * request.slack * scales
        zero = np.maximum(singular, self.squaring_error) <= ZERO * self.spectrum.rounding
        # What hides in the rounding of a zero could be a large part of a smaller, real component.
        hidden = self.squaring_error[zero].max(initial=0.0)
        accurate &= hidden <= allowed
        return bool((accurate | zero).all())


def product_error(by: Preconditioner, norms: Floats, shares: Floats) -> Floats:
    """Each component's error from the rounding of the preconditioned columns.

    Args:
        by: The preconditioner, with t directions.
        norms: (m,) The norms of the columns that were multiplied by them.
        shares: (k, t) Each component's share of each preconditioned column.
    """
    term_norms = column_norms((by.directions * norms).T)
    rounding = EPSILON * column_norms((shares * term_norms).T)
    extra_bits = slice_bits(len(norms)) * (by.slices - 1)
    errors: Floats = PRODUCT_ERROR * rounding * 2.0**-extra_bits
    return errors


def root_error(root: Floats, gram: Floats) -> Floats:
    """The norm that a Cholesky root misses of each column: many roundings, past the last pivot."""
    missed: Floats = np.abs(np.einsum("ij,ij->j", root, root) - gram.diagonal())
    return np.sqrt(missed)


def averaging_factors(
    vectors: Floats, gram: Floats, norms: Floats, squaring_error: float
) -> Floats:
    """The share of each component's squaring error that is left once the entries' errors average.

    Each entry of the Gram matrix rounds by itself and by its own size, unless its terms are equal.
    `norms` are those of the columns about the origin of the pass.
    """
    unit = norms.max() ** 2
    shares = np.square(vectors)
    independent = unit * np.sqrt(np.vecdot(shares @ np.square(gram / unit), shares))
    offsets = np.maximum(norms**2 - gram.diagonal(), 0.0)  # what a poor origin added
    roundings = _ENTRY_ERROR * (independent + shares @ offsets) / (shares @ norms**2)
    saved: Floats = np.maximum(SQUARING_ERROR - roundings, 0.0)
    return np.sqrt(1 - saved / squaring_error)
