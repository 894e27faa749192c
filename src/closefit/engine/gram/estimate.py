"""The spectrum that the products of one pass show, and how far it can be trusted."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from closefit.engine.centroid import Centroid, two_sum
from closefit.engine.dense import gram_root, leading_svd, svd, symmetric_svd, triangle_of
from closefit.engine.gram.preconditioner import GRAM_ERROR, PROBE_ERROR, Aim, basis_of
from closefit.engine.gram.products import Products
from closefit.engine.gram.splitting import head_bits
from closefit.engine.spectrum import ZERO, Request, Spectrum
from closefit.engine.vectors import column_lengths
from closefit.types import EPSILON, Floats, Mask

_EIGH_FROM = 24
_FEW_VECTORS_FROM = 256


class Estimate(NamedTuple):
    """A spectrum, and the two kinds of error in its singular values."""

    spectrum: Spectrum
    blur: Floats
    """From squaring: each eigenvalue may be off by the square of this."""
    drift: Floats
    """From rounding before squaring: each singular value may be off by this."""

    def noise(self) -> Mask:
        """The components that cannot be told from zero."""
        spectrum = self.spectrum
        return spectrum.singular <= np.maximum(ZERO * spectrum.rounding, self.blur)

    def keeps(self, request: Request) -> bool:
        """Whether each wanted component is either accurate or certainly zero."""
        singular = self.spectrum.singular
        yardstick = request.yardsticks(singular)
        allowed = np.sqrt(request.tolerance) * yardstick
        accurate = (self.blur <= allowed) & (self.drift <= request.tolerance * yardstick)
        zero = np.maximum(singular, self.blur) <= ZERO * self.spectrum.rounding
        return bool((accurate | zero).all())


def solve(products: Products, aim: Aim, request: Request) -> Estimate:
    """Solves with `eigh` where that keeps the promise, and otherwise with a Jacobi SVD."""
    lens, width = aim.lens, len(aim.lens.origin)
    weight, sums, gram = float(products.gram[0, 0]), products.gram[0, 1:], products.gram[1:, 1:]
    gains = np.ones(width) if lens.gains is None else lens.gains
    measured = np.sqrt(gram.diagonal())  # the errors scale with these, however poor the origin
    mean = two_sum(lens.origin, sums[:width] / weight / gains)
    centroid = Centroid(products.rows, weight, products.dropped, *mean)
    if request.centred:
        gram = gram - np.outer(sums, sums / weight)
    lengths = np.sqrt(np.maximum(gram.diagonal()[:width], 0.0)) / gains
    units = request.units(lengths)
    precision = np.sqrt(GRAM_ERROR * np.finfo(lens.dtype).eps)

    if aim.probed.any():
        singular, vectors, reach, leaning = _solve_probed(gram, measured, gains, aim, units)
        spectrum = Spectrum(centroid, lengths, units, singular, vectors)
        probe_reach = column_lengths((lens.probes * (measured[:width] / gains)).T)
        rounding = EPSILON * column_lengths((leaning * probe_reach).T)
        drift = PROBE_ERROR * rounding * 2.0 ** (-head_bits(width) * (lens.pieces - 1))
        return Estimate(spectrum, precision * reach, drift)

    def estimate(singular: Floats, vectors: Floats, least_blur: float) -> Estimate:
        sizes = measured / gains / units
        reach = np.full(width, sizes.max())  # the most, for a component without its vector
        reach[: len(vectors)] = column_lengths((vectors * sizes).T)
        spectrum = Spectrum(centroid, lengths, units, singular, vectors)
        return Estimate(spectrum, np.maximum(precision * reach, least_blur), np.zeros(width))

    if width > _EIGH_FROM and lens.gains is None:
        scaled, count = gram / units / units[:, None], request.leading or width
        if width > _FEW_VECTORS_FROM and 4 * count <= width:
            singular, vectors = leading_svd(scaled, count)
            quick = estimate(singular, vectors, np.sqrt(EPSILON) * singular[0])
            if quick.keeps(request) and not quick.noise().any():  # zeros need their vectors
                return quick
        singular, vectors = symmetric_svd(scaled)
        quick = estimate(singular, vectors, np.sqrt(EPSILON) * singular[0])
        if quick.keeps(request):
            return quick
    return estimate(*svd(gram_root(gram) / gains / units), 0.0)


def _solve_probed(
    gram: Floats, measured: Floats, gains: Floats, aim: Aim, units: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Singular values and vectors from the Gram matrix in the aim's basis, nearly diagonal.

    Also, for each component, the length of the measured columns that it is made of, and how
    much of each probe is in it.
    """
    basis, probed, width = basis_of(aim.rough), aim.probed, len(units)
    recipe = np.zeros((width, len(gram)))  # each basis direction, from the measured columns
    recipe[~probed, :width] = basis[~probed] / gains
    recipe[probed, width:] = np.eye(probed.sum())
    turned = recipe @ gram @ recipe.T

    # The final units may differ from the sample's. Mixing only thinner directions into thicker
    # ones makes the basis orthonormal again and leaves the thin ones clean.
    directions = basis * units
    sizes = column_lengths(directions.T)
    directions /= sizes[:, None]
    triangle = triangle_of(directions[::-1].T).T
    mixing = solve_triangular(triangle, np.eye(width), lower=True)[::-1, ::-1]

    singular, rotation = svd(gram_root(turned) / sizes @ mixing.T)
    rotation = rotation @ mixing
    amounts = rotation / sizes
    reach = np.maximum(
        column_lengths((amounts @ recipe * measured).T),
        column_lengths((amounts * np.sqrt(np.abs(turned.diagonal()))).T),
    )
    return singular, rotation @ directions, reach, amounts[:, probed]
