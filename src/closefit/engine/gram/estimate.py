"""The spectrum that the products of one pass show, and how far it can be trusted."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from closefit.types import EPSILON, Floats, Mask
from .. import tuning
from ..centroid import Centroid, two_sum
from ..dense import gram_root, leading_svd, svd, symmetric_svd, triangle_of
from ..spectrum import ZERO, Request, Spectrum
from ..vectors import column_norms
from .preconditioner import PRODUCT_ERROR, Preconditioner, basis_of
from .products import Products
from .splitting import slice_bits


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

    def keeps(self, request: Request) -> bool:
        """Whether each wanted component is either accurate or certainly zero."""
        singular = self.spectrum.singular
        scales = request.error_scales(singular, ~self.noise())
        allowed = np.sqrt(request.tolerance) * scales
        accurate = (self.squaring_error <= allowed) & (
            self.product_error <= request.tolerance * scales
        )
        zero = np.maximum(singular, self.squaring_error) <= ZERO * self.spectrum.rounding
        # What hides in the rounding of a zero could be a large part of a smaller, real component.
        hidden = self.squaring_error[zero].max(initial=0.0)
        return bool(((accurate & (hidden <= allowed)) | zero).all())


def solve(products: Products, by: Preconditioner, pilot: Spectrum, request: Request) -> Estimate:
    """Solves with `eigh` where that keeps the promise, and otherwise with a Jacobi SVD."""
    width = len(by.origin)
    weight, sums, gram = float(products.gram[0, 0]), products.gram[0, 1:], products.gram[1:, 1:]
    equilibration = np.ones(width) if by.equilibration is None else by.equilibration
    measured = np.sqrt(gram.diagonal())  # the errors scale with these, however poor the origin
    high, low = two_sum(by.origin, step := sums[:width] / weight / equilibration)
    if by.thin.any():  # the preconditioned columns know the mean better along their directions
        missed = sums[width:] / weight - by.directions @ (step - by.origin_low)
        axes = pilot.vectors[by.thin] * pilot.units
        high, low = two_sum(high, low + missed / np.vecdot(axes, by.directions) @ axes)
    centroid = Centroid(products.rows, weight, products.dropped, high, low, products.relative)
    if request.centred:
        gram = gram - np.outer(sums, sums / weight)
    norms = np.sqrt(np.maximum(gram.diagonal()[:width], 0.0)) / equilibration
    units = request.units(norms)
    precision = np.sqrt(request.squaring_error * np.finfo(by.dtype).eps)

    if by.thin.any():
        singular, vectors, amplification, shares = _solve_preconditioned(
            gram, measured, equilibration, by.thin, basis_of(pilot), units
        )
        terms = column_norms((by.directions * (measured[:width] / equilibration)).T)
        rounding = EPSILON * column_norms((shares * terms).T)
        product_error = PRODUCT_ERROR * rounding * 2.0 ** (-slice_bits(width) * (by.slices - 1))
        spectrum = Spectrum(centroid, norms, units, singular, vectors)
        return Estimate(spectrum, precision * amplification, product_error)

    def estimate(singular: Floats, vectors: Floats, least: float | Floats) -> Estimate:
        sizes = measured / equilibration / units
        amplification = np.full(width, sizes.max())  # the most, for a component without its vector
        amplification[: len(vectors)] = column_norms((vectors * sizes).T)
        spectrum = Spectrum(centroid, norms, units, singular, vectors)
        return Estimate(spectrum, np.maximum(precision * amplification, least), np.zeros(width))

    if width > tuning.JACOBI_WIDTH and by.equilibration is None:
        scaled, count = gram / units / units[:, None], request.leading or width
        if width > tuning.FEW_VECTORS_WIDTH and 4 * count <= width:
            singular, vectors = leading_svd(scaled, count)
            quick = estimate(singular, vectors, np.sqrt(EPSILON) * singular[0])
            if quick.keeps(request) and not quick.noise().any():  # zeros need their vectors
                return quick
        singular, vectors = symmetric_svd(scaled)
        quick = estimate(singular, vectors, np.sqrt(EPSILON) * singular[0])
        if quick.keeps(request):
            return quick
    root = gram_root(gram)
    singular, vectors = svd(root / equilibration / units)
    misfits = _misfits(root, gram) / equilibration / units
    return estimate(singular, vectors, column_norms((vectors * misfits).T))


def _misfits(root: Floats, gram: Floats) -> Floats:
    """What a root misses of each column, which past the last pivot can be many roundings."""
    missed: Floats = np.abs(np.einsum("ij,ij->j", root, root) - gram.diagonal())
    return np.sqrt(missed)


def _solve_preconditioned(
    gram: Floats, measured: Floats, equilibration: Floats, thin: Mask, basis: Floats, units: Floats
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
