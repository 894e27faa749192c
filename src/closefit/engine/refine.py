"""From a rough spectrum to one that keeps the promise, in as few passes as will do.

Each round aims a `Lens` with the spectrum in hand, measures all rows through it, solves, and
estimates each component's error. Aimed from a sample of rows, one round is nearly always enough.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from closefit.engine.centroid import Centroid, two_sum
from closefit.engine.factor import Factor, fold_factor
from closefit.engine.lens import Lens, Products
from closefit.engine.solvers import (
    column_lengths,
    gram_root,
    nonzero,
    svd,
    symmetric_svd,
    triangle_of,
)
from closefit.engine.spectrum import ZERO, Request, Spectrum
from closefit.engine.split import head_bits
from closefit.sources import Source
from closefit.types import EPSILON, Floats, Mask

_ROUNDS = 6
_GRAM_ERROR = 3.0
"""A Gram matrix's entries are off by about this many roundings of their columns' lengths."""
_PROBE_ERROR = 4.0
"""A probe's singular value is off by at most this many roundings of the columns in it."""
_CAUTION = 2.0
"""How much thinner than in the rough spectrum a component may be without a further round."""
_EIGH_FROM = 24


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
        return spectrum.singular <= np.maximum(ZERO * spectrum.rounding(), self.blur)

    def keeps(self, request: Request) -> bool:
        """Whether each wanted component is either accurate or certainly zero."""
        singular = self.spectrum.singular
        yardstick = _yardstick(singular, request)
        allowed = np.sqrt(request.tolerance) * yardstick
        accurate = (self.blur <= allowed) & (self.drift <= request.tolerance * yardstick)
        zero = np.maximum(singular, self.blur) <= ZERO * self.spectrum.rounding()
        return bool((accurate | zero).all())


def _yardstick(singular: Floats, request: Request) -> Floats:
    """What errors are measured against: unwanted components need only stay out of the way."""
    if request.leading is None or request.leading >= len(singular):
        return singular
    return singular.clip(min=singular[max(request.leading - 1, 0)])


def unknown_spectrum(factor: Factor) -> Spectrum:
    """A rough spectrum that knows where the rows lie and nothing of their shape."""
    lengths = column_lengths(factor.root)
    nothing = np.empty((0, len(lengths)))
    return Spectrum(factor.centroid, lengths, np.ones(len(lengths)), np.empty(0), nothing)


def refine(source: Source, request: Request, rough: Spectrum, dtype: str = "float64") -> Spectrum:
    """The spectrum of a repeatable source."""
    for _ in range(_ROUNDS):
        lens, probed = aim(rough, request, dtype)
        products = lens.measure(source)
        if not products.rows or not _in_range(products):
            rough = Spectrum.of(fold_factor(source), request)
            if not rough.centroid.rows:
                return rough
        else:
            estimate = solve(products, lens, rough, probed, request)
            rough = estimate.spectrum
            if estimate.keeps(request) and _is_orthonormal(rough, probed):
                return rough.without_noise(estimate.noise())
        dtype = "float64"
    return rough.without_noise(rough.singular <= ZERO * rough.rounding())


def aim(rough: Spectrum, request: Request, dtype: str) -> tuple[Lens, Mask]:
    """A lens with a probe along each component that a Gram matrix would blur."""
    centroid, width = rough.centroid, len(rough.lengths)
    origin = (centroid.high, centroid.low) if request.centred else (np.zeros(width),) * 2
    if dtype == "float32":
        origin = (origin[0].astype(np.float32).astype(np.float64), origin[1])
    extreme = (rough.lengths > 1e100) | ((rough.lengths > 0) & (rough.lengths < 1e-100))
    gains = np.ldexp(1.0, -np.frexp(rough.lengths)[1]) if extreme.any() else None

    yardstick, rounding = _yardstick(rough.singular, request), rough.rounding()
    reach = column_lengths((rough.vectors * (rough.lengths / rough.units)).T)
    probed = (
        _CAUTION
        * _GRAM_ERROR
        * EPSILON
        * np.square(reach / np.maximum(yardstick, nonzero(rounding)))
        > request.tolerance
    )
    # Showing that a component is zero takes no extra digits.
    thin = probed & (yardstick > ZERO / _CAUTION * rounding)
    thinness = (reach[thin] / yardstick[thin]).max(initial=0.0)
    shortfall = _CAUTION * _PROBE_ERROR * EPSILON * thinness / request.tolerance
    pieces = 1 + int(shortfall > 1) + int(shortfall > 2.0 ** head_bits(width))
    probes = _basis(rough)[probed]
    return Lens(*origin, probes, pieces, gains, dtype), probed


def _basis(rough: Spectrum) -> Floats:
    """The components as directions in the data's units, each giving a column of modest size."""
    directions = rough.vectors / rough.units
    sizes = nonzero(np.abs(directions) @ rough.lengths)
    return directions * np.ldexp(1.0, -np.frexp(sizes)[1])[:, None]


def _in_range(products: Products) -> bool:
    """False if a column that the sample misjudged overflowed or underflowed when squared."""
    sums, squares = products.gram[0], products.gram.diagonal()
    return bool(np.isfinite(squares).all() and not sums[squares < 1e-280].any())


def _is_orthonormal(spectrum: Spectrum, probed: Mask) -> bool:
    """False if the sample's scales were so far off that its basis was nearly dependent."""
    if not probed.any():
        return True
    overlaps = spectrum.vectors @ spectrum.vectors.T
    return bool(np.abs(overlaps - np.eye(len(overlaps))).max() < 1e-13)


def solve(
    products: Products, lens: Lens, rough: Spectrum, probed: Mask, request: Request
) -> Estimate:
    """The spectrum that one pass shows."""
    width = len(lens.origin)
    weight, sums, gram = float(products.gram[0, 0]), products.gram[0, 1:], products.gram[1:, 1:]
    gains = np.ones(width) if lens.gains is None else lens.gains
    measured = np.sqrt(gram.diagonal())  # the errors scale with these, however poor the origin
    mean = two_sum(lens.origin, sums[:width] / weight / gains)
    centroid = Centroid(products.rows, weight, products.dropped, *mean)
    if request.centred:
        gram = gram - np.outer(sums, sums / weight)
    lengths = np.sqrt(np.maximum(gram.diagonal()[:width], 0.0)) / gains
    units = nonzero(lengths) if request.standardised else np.ones(width)
    precision = np.sqrt(_GRAM_ERROR * np.finfo(lens.dtype).eps)

    if probed.any():
        basis = _basis(rough)
        singular, vectors, reach, leaning = _solve_probed(
            gram, measured, gains, basis, probed, units
        )
        spectrum = Spectrum(centroid, lengths, units, singular, vectors)
        probe_reach = column_lengths((lens.probes * (measured[:width] / gains)).T)
        rounding = EPSILON * column_lengths((leaning * probe_reach).T)
        drift = _PROBE_ERROR * rounding * 2.0 ** (-head_bits(width) * (lens.pieces - 1))
        return Estimate(spectrum, precision * reach, drift)

    def estimate(singular: Floats, vectors: Floats, least_blur: float) -> Estimate:
        reach = column_lengths((vectors * (measured / gains / units)).T)
        spectrum = Spectrum(centroid, lengths, units, singular, vectors)
        return Estimate(spectrum, np.maximum(precision * reach, least_blur), np.zeros(width))

    if width > _EIGH_FROM and lens.gains is None:
        singular, vectors = symmetric_svd(gram / units / units[:, None])
        quick = estimate(singular, vectors, np.sqrt(EPSILON) * singular[0])
        if quick.keeps(request):
            return quick
    return estimate(*svd(gram_root(gram) / gains / units), 0.0)


def _solve_probed(
    gram: Floats, measured: Floats, gains: Floats, basis: Floats, probed: Mask, units: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Singular values and vectors from the Gram matrix in `basis`, which is nearly diagonal.

    Also, for each component, the length of the measured columns that it is made of, and how
    much of each probe is in it.
    """
    width = len(basis)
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
