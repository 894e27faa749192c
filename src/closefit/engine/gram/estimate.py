"""The spectrum that the products of one pass show, and how far it can be trusted."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from closefit.types import EPSILON, Floats, Mask
from .. import tuning
from ..centroid import Centroid, two_sum
from ..dense import gram_root, scipy_alone, svd, symmetric_svd, triangle_of
from ..leading import all_singular, leading_svd
from ..spectrum import ZERO, Request, Spectrum
from ..summing import SQUARING_ERROR
from ..vectors import column_norms
from .preconditioner import PRODUCT_ERROR, Preconditioner, basis_of
from .products import Products
from .splitting import slice_bits

_ROOT_EPSILON = math.sqrt(EPSILON)
_CLEAR = 4.0
_ENTRY_ERROR = 8.0
"""An entry of a Gram matrix is off by up to so many roundings of itself."""
_DENSE_WIDTH = 64
"""With fewer columns, too few errors average for that to be the sharper bound."""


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
        doubtful = self.spectrum.singular <= _CLEAR * self.squaring_error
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


def solve(
    products: Products, by: Preconditioner, pilot: Spectrum, request: Request, rough: bool = False
) -> Estimate:
    """Solves in the quickest way that keeps the promise, or in the most accurate one.

    With `rough`, `eigh` has the last word, as a second look at the rows is to follow.
    """
    width = len(by.origin)
    weight, sums, gram = float(products.gram[0, 0]), products.gram[0, 1:], products.gram[1:, 1:]
    equilibration = 1.0 if by.equilibration is None else by.equilibration
    measured = np.sqrt(gram.diagonal())  # the errors scale with these, however poor the origin
    mean = two_sum(by.origin, sums[:width] / weight / equilibration)
    centroid = Centroid(products.rows, weight, products.dropped, *mean, products.relative)
    if request.centred:
        gram = np.subtract(gram, shift := sums[:, None] * (sums / weight), out=shift)
    norms = np.sqrt(np.maximum(gram.diagonal()[:width], 0.0)) / equilibration
    units, epsilon = request.units(norms), EPSILON if by.dtype == "float64" else 2.0**-23
    precision, sizes = math.sqrt(request.squaring_error * epsilon), measured[:width] / equilibration

    if by.thin.any():
        singular, vectors, amplification, shares = _solve_preconditioned(
            gram, measured, equilibration, by.thin, basis_of(pilot), units
        )
        centroid = recentred(centroid, sums[width:] / weight, by, pilot)
        spectrum = Spectrum(centroid, norms, units, singular, vectors)
        return Estimate(spectrum, precision * amplification, product_error(by, sizes, shares))

    plain = by.equilibration is None
    scaled = gram / units / units[:, None] if request.standardised and plain else gram

    def estimate(singular: Floats, vectors: Floats, least: float | Floats) -> Estimate:
        errors = precision * column_norms((vectors * (sizes / units)).T)
        if width > _DENSE_WIDTH and plain:
            close = np.flatnonzero(
                (2 * errors**2 > request.tolerance * singular**2) & (errors > least)
            )
            errors[close] = _sharper(errors[close], vectors[close], scaled, sizes / units, request)
        spectrum = Spectrum(centroid, norms, units, singular, vectors)
        return Estimate(spectrum, np.maximum(errors, least), np.zeros(len(singular)))

    whole = None
    if plain and width > tuning.JACOBI_WIDTH:
        if width > tuning.FEW_VECTORS_WIDTH and 0 < 4 * (count := request.leading or 0) <= width:
            singular, vectors = leading_svd(scaled, count, request.tolerance / 8)
            # The others must stay out of the way, and may have the largest error of any.
            least = max(_ROOT_EPSILON * singular[0], precision * (sizes / units).max())
            if (quick := estimate(singular, vectors, least)).keeps(request) and singular[-1]:
                later = partial(all_singular, scaled, singular, _CLEAR * least)
                return quick._replace(spectrum=replace(quick.spectrum, later=later))
        whole = symmetric_svd(scaled)
        dead = np.arange(width) >= np.count_nonzero(sizes)  # constant columns are exact zeros
        quick = estimate(*whole, np.where(dead, 0.0, _ROOT_EPSILON * whole[0][0]))
        if rough or quick.keeps(request):
            return quick
    root = gram_root(gram)
    singular, vectors = svd(root / (equilibration * units), rough=whole)
    misfits = misfits_of(root, gram) / equilibration / units
    return estimate(singular, vectors, column_norms((vectors * misfits).T))


def _sharper(
    errors: Floats, vectors: Floats, gram: Floats, sizes: Floats, request: Request
) -> Floats:
    """Squaring errors, where each entry of the Gram matrix rounds by itself and by its own size.

    A component that combines many columns then averages their errors. Equal terms do not.
    """
    if not len(errors):
        return errors
    unit = sizes.max() ** 2
    offsets = np.maximum(sizes**2 - gram.diagonal(), 0.0)  # what a poor origin added
    shares = np.square(vectors)
    independent = unit * np.sqrt(np.vecdot(shares @ np.square(gram / unit), shares))
    share = _ENTRY_ERROR * (independent + shares @ offsets) / (shares @ sizes**2)
    excess = request.squaring_error - SQUARING_ERROR
    sharper: Floats = errors * np.sqrt(
        (np.minimum(share, SQUARING_ERROR) + excess) / request.squaring_error
    )
    return sharper


def recentred(centroid: Centroid, means: Floats, by: Preconditioner, pilot: Spectrum) -> Centroid:
    """With the means of the preconditioned columns, which are surer along their directions."""
    missed = means - by.directions @ (centroid.high - by.origin + (centroid.low - by.origin_low))
    axes = pilot.vectors[by.thin] * pilot.units
    high, low = two_sum(
        centroid.high, centroid.low + missed / np.vecdot(axes, by.directions) @ axes
    )
    return replace(centroid, high=high, low=low)


def product_error(by: Preconditioner, sizes: Floats, shares: Floats) -> Floats:
    """That of components with these shares of the preconditioned columns, from columns' sizes."""
    rounding = EPSILON * column_norms((shares * column_norms((by.directions * sizes).T)).T)
    errors: Floats = PRODUCT_ERROR * rounding * 2.0 ** (-slice_bits(len(sizes)) * (by.slices - 1))
    return errors


def misfits_of(root: Floats, gram: Floats) -> Floats:
    """What a root misses of each column, which past the last pivot can be many roundings."""
    missed: Floats = np.abs(np.einsum("ij,ij->j", root, root) - gram.diagonal())
    return np.sqrt(missed)


def _solve_preconditioned(
    gram: Floats,
    measured: Floats,
    equilibration: float | Floats,
    thin: Mask,
    basis: Floats,
    units: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Singular values and vectors from the Gram matrix in the pilot's basis, nearly diagonal.

    Also each component's error amplification, which is the norm of the measured columns that it
    is made of, and its share of each preconditioned column.
    """
    width = len(units)
    recipe = np.zeros((width, len(gram)))  # each basis direction, from the measured columns
    recipe[~thin, :width] = basis[~thin] / equilibration
    recipe[thin, width:] = np.eye(thin.sum())
    turned = recipe @ gram @ recipe.T

    # The final units may differ from the sample's. Mixing only thinner directions into thicker
    # ones makes the basis orthonormal again and leaves the thin ones clean.
    directions = basis * units
    sizes = column_norms(directions.T)
    directions /= sizes[:, None]
    triangle = triangle_of(directions[::-1].T).T
    with scipy_alone(width):
        mixing = solve_triangular(triangle, np.eye(width), lower=True)[::-1, ::-1]

    singular, rotation = svd(
        gram_root(turned, column_norms((recipe * measured).T)) / sizes @ mixing.T
    )
    rotation = rotation @ mixing
    amounts = rotation / sizes
    amplification = np.maximum(
        column_norms((amounts @ recipe * measured).T),
        column_norms((amounts * np.sqrt(np.abs(turned.diagonal()))).T),
    )
    return singular, rotation @ directions, amplification, amounts[:, thin]
