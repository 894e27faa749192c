"""From the products of one pass to a spectrum, in the quickest way that keeps the promise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import solve_triangular

from closefit.types import EPSILON, Floats, Mask
from .. import tuning
from ..centroid import Centroid, two_sum
from ..dense import gram_root, scipy_alone, svd, symmetric_svd, triangle_of
from ..leading import all_singular, leading_svd
from ..spectrum import Request, Spectrum
from ..vectors import column_norms
from .estimate import CLEAR, Estimate, averaging, misfits_of, product_error
from .preconditioner import Preconditioner, basis_of
from .products import Products

_AVERAGING_WIDTH = 64
"""With fewer columns, too few errors average to matter."""


def solve(
    products: Products, by: Preconditioner, pilot: Spectrum, request: Request, rough: bool = False
) -> Estimate:
    """With `rough`, `eigh` has the last word, as a second look at the rows is to follow."""
    width = len(by.origin)
    weight, sums, gram = float(products.gram[0, 0]), products.gram[0, 1:], products.gram[1:, 1:]
    equilibration = 1.0 if by.equilibration is None else by.equilibration
    measured = np.sqrt(gram.diagonal())  # the errors scale with these, however poor the origin
    mean = two_sum(by.origin, sums[:width] / weight / equilibration)
    centroid = Centroid(products.rows, weight, products.dropped, *mean, products.relative)
    if request.centred:
        gram = np.subtract(gram, shift := sums[:, None] * (sums / weight), out=shift)
    norms = np.sqrt(np.maximum(gram.diagonal()[:width], 0.0)) / equilibration
    units, sizes = request.units(norms), measured[:width] / equilibration
    precision = math.sqrt(request.squaring_error * np.finfo(by.dtype).eps)
    spectrum = partial(Spectrum, centroid, norms, units)

    if by.thin.any():
        singular, vectors, amplification, shares = _solve_preconditioned(
            gram, measured, equilibration, by.thin, basis_of(pilot), units
        )
        centroid = recentred(centroid, sums[width:] / weight, by, pilot)
        found = Spectrum(centroid, norms, units, singular, vectors)
        return Estimate(found, precision * amplification, product_error(by, sizes, shares))

    plain = _Plain(spectrum, gram, equilibration * units, sizes / units, precision, request)
    if by.equilibration is not None or width <= tuning.JACOBI_WIDTH:
        return plain.from_root()
    if width > tuning.FEW_VECTORS_WIDTH and (quick := plain.leading()):
        return quick
    quick = plain.by_eigh()
    return quick if rough or quick.keeps(request) else plain.from_root(quick.spectrum)


@dataclass(frozen=True)
class _Plain:
    """The Gram matrix of columns without a preconditioner, and three ways to decompose it."""

    spectrum: Callable[..., Spectrum]
    gram: Floats
    divisors: Floats
    """What turns the measured columns into the analysed ones."""
    sizes: Floats
    """The norms that the analysed columns' errors go with."""
    precision: float
    request: Request

    def leading(self) -> Estimate | None:
        """Only the wanted components, if they are few and keep the promise."""
        if not 0 < 4 * (count := self.request.leading or 0) <= len(self.gram):
            return None
        singular, vectors = leading_svd(self._scaled, count, self.request.tolerance / 8)
        # The others must stay out of the way, and may have the largest error of any.
        least = max(math.sqrt(EPSILON) * singular[0], self.precision * self.sizes.max())
        later = partial(all_singular, self._scaled, singular, CLEAR * least)
        estimate = self._estimate(
            self.spectrum(singular, vectors, later=later, gram=self._scaled), least
        )
        return estimate if singular[-1] and estimate.keeps(self.request) else None

    def by_eigh(self) -> Estimate:
        singular, vectors = symmetric_svd(self._scaled)
        varying = np.arange(len(singular)) < np.count_nonzero(self.sizes)  # the rest are exact
        least = varying * (math.sqrt(EPSILON) * singular[0])
        return self._estimate(self.spectrum(singular, vectors), least, averaged=True)

    def from_root(self, rough: Spectrum | None = None) -> Estimate:
        """All the digits that the Gram matrix holds."""
        root, start = gram_root(self.gram), (rough.singular, rough.vectors) if rough else None
        singular, vectors = svd(root / self.divisors, rough=start)
        least = column_norms((vectors * (misfits_of(root, self.gram) / self.divisors)).T)
        return self._estimate(self.spectrum(singular, vectors), least, averaged=bool(rough))

    @cached_property
    def _scaled(self) -> Floats:
        if self.request.standardised:
            return self.gram / self.divisors / self.divisors[:, None]
        return self.gram

    def _estimate(
        self, spectrum: Spectrum, least: float | Floats, averaged: bool = False
    ) -> Estimate:
        vectors, request = spectrum.vectors, self.request
        errors = self.precision * column_norms((vectors * self.sizes).T)
        if averaged and len(self.gram) > _AVERAGING_WIDTH:
            close = (2 * errors**2 > request.tolerance * spectrum.singular**2) & (errors > least)
            if close.any():
                errors[close] *= averaging(
                    vectors[close], self._scaled, self.sizes, request.squaring_error
                )
        return Estimate(spectrum, np.maximum(errors, least), np.zeros(len(errors)))


def recentred(centroid: Centroid, means: Floats, by: Preconditioner, pilot: Spectrum) -> Centroid:
    """With the means of the preconditioned columns, which are surer along their directions."""
    missed = means - by.directions @ (centroid.high - by.origin + (centroid.low - by.origin_low))
    axes = pilot.vectors[by.thin] * pilot.units
    high, low = two_sum(
        centroid.high, centroid.low + missed / np.vecdot(axes, by.directions) @ axes
    )
    return replace(centroid, high=high, low=low)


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
