"""The main route: the SVD from a Gram matrix, without the digits that squaring would lose.

It is kin to preconditioned Cholesky QR (Fan, Guo and Lin, 2021; Fukaya and others, 2020). A pilot
sample gives the preconditioner, and one pass the Gram matrix of the preconditioned columns. Its
pivoted Cholesky factor goes to a Jacobi SVD (Drmač and Veselić, 2008). Two things differ: only
the thin directions are preconditioned, and where their products would round too much, they are
formed by error-free splitting (Ozaki, Ogita, Oishi and Rump, 2012).
"""

import numpy as np

from closefit.runtime.blas import serial_blas
from closefit.sources import Source
from .. import tuning
from ..factor import Factor, tsqr
from ..spectrum import ZERO, Request, Spectrum
from .estimate import solve
from .preconditioner import precondition
from .products import Products, measure

_ROUNDS = 6


def gram_spectrum(source: Source, request: Request, dtype: str = "float64") -> Spectrum:
    """The spectrum of a repeatable source, whose products may first be tried in this dtype."""
    width = len(source.columns)
    if dtype == "float32" or width > tuning.PILOT_WIDTH:
        return refine(source, request, Spectrum.unknown(source.pilot(Factor.of, 64)), dtype)
    # BLAS's threads spin for a while after any call, on the cores that the pass needs.
    with serial_blas():
        sample = source.pilot(Factor.of, max(1024, 12 * width))
        return refine(source, request, Spectrum.of(sample, request))


def refine(source: Source, request: Request, pilot: Spectrum, dtype: str = "float64") -> Spectrum:
    """Preconditions, measures, solves and judges, until the promise is kept: nearly always once."""
    for _ in range(_ROUNDS):
        by = precondition(pilot, request, dtype)
        products = measure(source, by)
        if not products.rows or not _in_range(products):
            pilot = Spectrum.of(tsqr(source), request)
            if not pilot.centroid.rows:
                return pilot
        else:
            estimate = solve(products, by, pilot, request)
            pilot = estimate.spectrum
            if estimate.keeps(request) and (not by.thin.any() or _is_orthonormal(pilot)):
                return pilot.without_noise(estimate.noise())
        dtype = "float64"
    return pilot.without_noise(pilot.singular <= ZERO * pilot.rounding)


def _in_range(products: Products) -> bool:
    """False if a column that the sample misjudged overflowed or underflowed when squared."""
    sums, squares = products.gram[0], products.gram.diagonal()
    return bool(np.isfinite(squares).all() and not sums[squares < 1e-280].any())


def _is_orthonormal(spectrum: Spectrum) -> bool:
    """False if the sample's scales were so far off that its basis was nearly dependent."""
    overlaps = spectrum.vectors @ spectrum.vectors.T
    return bool(np.abs(overlaps - np.eye(len(overlaps))).max() < 1e-13)
