"""A spectrum from the products of a pass, and how far it can be trusted."""

import math
from typing import NamedTuple

import numpy as np

from closefit.types import EPSILON, Floats, Mask
from ..spectrum import ZERO, Request, Spectrum
from ..summing import SQUARING_ERROR
from ..vectors import column_norms
from .preconditioner import PRODUCT_ERROR, Preconditioner
from .splitting import slice_bits

CLEAR = 4.0
"""A component that is not wanted counts as real from so many times its error."""
_ENTRY_ERROR = 8.0
"""An entry of a Gram matrix is off by up to so many roundings of itself."""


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

    def settled(self) -> Spectrum:
        """The spectrum once it keeps the promise, with zeros for all that may be noise."""
        doubtful = self.spectrum.singular <= CLEAR * self.squaring_error
        return self.spectrum.without_noise(self.noise() | doubtful)

    def keeps(self, request: Request) -> bool:
        """Whether each wanted component is either accurate or certainly zero."""
        singular, root = self.spectrum.singular, math.sqrt(request.tolerance)
        if (self.squaring_error < root * singular).all() and not self.product_error.any():
            return True
        scales = request.error_scales(singular, ~self.noise())
        allowed = root * scales
        accurate = (self.squaring_error <= allowed) & (
            self.product_error <= request.tolerance * request.slack * scales
        )
        zero = np.maximum(singular, self.squaring_error) <= ZERO * self.spectrum.rounding
        # What hides in the rounding of a zero could be a large part of a smaller, real component.
        hidden = self.squaring_error[zero].max(initial=0.0)
        return bool(((accurate & (hidden <= allowed)) | zero).all())


def product_error(by: Preconditioner, sizes: Floats, shares: Floats) -> Floats:
    """That of components with these shares of the preconditioned columns, from columns' sizes."""
    rounding = EPSILON * column_norms((shares * column_norms((by.directions * sizes).T)).T)
    errors: Floats = PRODUCT_ERROR * rounding * 2.0 ** (-slice_bits(len(sizes)) * (by.slices - 1))
    return errors


def misfits_of(root: Floats, gram: Floats) -> Floats:
    """What a root misses of each column, which past the last pivot can be many roundings."""
    missed: Floats = np.abs(np.einsum("ij,ij->j", root, root) - gram.diagonal())
    return np.sqrt(missed)


def averaging(vectors: Floats, gram: Floats, sizes: Floats, squaring_error: float) -> Floats:
    """The share of each component's squaring error that is left once the entries' errors average.

    Each entry of the Gram matrix rounds by itself and by its own size, unless its terms are equal.
    """
    unit, shares = sizes.max() ** 2, np.square(vectors)
    independent = unit * np.sqrt(np.vecdot(shares @ np.square(gram / unit), shares))
    offsets = np.maximum(sizes**2 - gram.diagonal(), 0.0)  # what a poor origin added
    roundings = _ENTRY_ERROR * (independent + shares @ offsets) / (shares @ sizes**2)
    saved: Floats = np.maximum(SQUARING_ERROR - roundings, 0.0)
    return np.sqrt(1 - saved / squaring_error)
