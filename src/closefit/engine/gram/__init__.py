"""The main route: the SVD from a Gram matrix, without the digits that squaring would lose.

It is kin to preconditioned Cholesky QR (Fan, Guo and Lin, 2021; Fukaya and others, 2020). A pilot
sample gives the preconditioner, and one pass the Gram matrix of the preconditioned columns. Its
pivoted Cholesky factor goes to a Jacobi SVD (Drmač and Veselić, 2008). Two things differ: only
the thin directions are preconditioned, and where their products would round too much, they are
formed by error-free splitting (Ozaki, Ogita, Oishi and Rump, 2012).
"""

from contextlib import nullcontext

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.runtime.blas import serial_blas
from closefit.sources import Block, Source
from .. import tuning
from ..factor import Factor, tsqr
from ..spectrum import Request, Spectrum
from ..summing import squaring_error
from .estimate import solve
from .preconditioner import precondition
from .products import Products, measure

_MARGINS = 1, 1, 30, 1e3, 1e6, 1e12
"""A round that fails on a good pilot estimate would fail again, unless the next aims higher."""


def gram_spectrum(source: Source, request: Request, dtype: str = "float64") -> Spectrum:
    """The spectrum of a repeatable source, whose products may first be tried in this dtype."""
    width = len(source.columns)
    blind = dtype == "float32" or width > tuning.PILOT_WIDTH
    # BLAS's threads spin for a while after any call, on the cores that the pass needs.
    with nullcontext() if blind else serial_blas():
        sample, error = source.pilot(_sampled, 64 if blind else max(1024, 12 * width))
        request = request._replace(squaring_error=error)
        pilot = Spectrum.unknown(sample) if blind else Spectrum.of(sample, request)
        return refine(source, request, pilot, dtype)


def _sampled(block: Block) -> tuple[Factor, float]:
    return Factor.of(block), squaring_error(block.values, block)


def refine(source: Source, request: Request, pilot: Spectrum, dtype: str = "float64") -> Spectrum:
    """Preconditions, measures, solves and judges, until the promise is kept: nearly always once."""
    for margin in _MARGINS:
        by = precondition(pilot, request._replace(tolerance=request.tolerance / margin), dtype)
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
    raise ClosefitError(
        "the smallest variances cannot be found to the promised digits, as the columns' sizes "
        f"are too far apart. Use {option('scale')}, or ask for fewer components."
    )


def _in_range(products: Products) -> bool:
    """False if a column that the sample misjudged overflowed or underflowed when squared."""
    sums, squares = products.gram[0], products.gram.diagonal()
    return bool(np.isfinite(squares).all() and not sums[squares < 1e-280].any())


def _is_orthonormal(spectrum: Spectrum) -> bool:
    """False if the sample's scales were so far off that its basis was nearly dependent."""
    overlaps = spectrum.vectors @ spectrum.vectors.T
    return bool(np.abs(overlaps - np.eye(len(overlaps))).max() < 1e-13)
