"""From a rough spectrum to one that keeps the promise, in as few passes as will do.

Each round aims a `Lens` with the spectrum in hand, measures all rows through it, solves, and
estimates each component's error. Aimed from a sample of rows, one round is nearly always enough.
"""

import numpy as np

from closefit.engine.factor import fold_factor
from closefit.engine.gram.estimate import solve
from closefit.engine.gram.preconditioner import aim_at
from closefit.engine.gram.products import Products
from closefit.engine.spectrum import ZERO, Request, Spectrum
from closefit.sources import Source

_ROUNDS = 6


def refine(source: Source, request: Request, rough: Spectrum, dtype: str = "float64") -> Spectrum:
    """The spectrum of a repeatable source."""
    for _ in range(_ROUNDS):
        aim = aim_at(rough, request, dtype)
        products = aim.lens.measure(source)
        if not products.rows or not _in_range(products):
            rough = Spectrum.of(fold_factor(source), request)
            if not rough.centroid.rows:
                return rough
        else:
            estimate = solve(products, aim, request)
            rough = estimate.spectrum
            if estimate.keeps(request) and (not aim.probed.any() or _is_orthonormal(rough)):
                return rough.without_noise(estimate.noise())
        dtype = "float64"
    return rough.without_noise(rough.singular <= ZERO * rough.rounding)


def _in_range(products: Products) -> bool:
    """False if a column that the sample misjudged overflowed or underflowed when squared."""
    sums, squares = products.gram[0], products.gram.diagonal()
    return bool(np.isfinite(squares).all() and not sums[squares < 1e-280].any())


def _is_orthonormal(spectrum: Spectrum) -> bool:
    """False if the sample's scales were so far off that its basis was nearly dependent."""
    overlaps = spectrum.vectors @ spectrum.vectors.T
    return bool(np.abs(overlaps - np.eye(len(overlaps))).max() < 1e-13)
