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
from closefit.sources import Block, Source, host
from .. import tuning
from ..centroid import centre
from ..dense import is_well_conditioned
from ..factor import Factor, tsqr
from ..spectrum import Request, Spectrum
from ..summing import squaring_error
from .deflation import second_look
from .preconditioner import precondition
from .products import Products, measure
from .solving import solve

_MARGINS = 1, 1, 1, 30, 1e3, 1e6, 1e12
"""A round that fails on a good pilot estimate would fail again, unless the next aims higher."""


def gram_spectrum(source: Source, request: Request, dtype: str = "float64") -> Spectrum:
    """The spectrum of a repeatable source, whose products may first be tried in this dtype."""
    width, rows = len(source.columns), source.traits.rows or 0
    if dtype == "float32" and not _may_be_single(source, request):
        dtype = "float64"
    # A pilot sample saves a second pass, which matters where passes are bound by reading.
    reading = not _is_at_hand(source) or (
        width <= tuning.READING_WIDTH and rows * width > tuning.READING_VALUES
    )
    narrow = width <= tuning.PILOT_WIDTH
    # BLAS's threads spin for a while after any call, on the cores that the pass needs.
    with serial_blas() if narrow else nullcontext():
        if narrow and reading and dtype == "float64":
            sample, error = source.pilot(_sampled, max(1024, 12 * width))
            pilot = Spectrum.of(sample, request)
        else:
            pilot, error = source.pilot(_located, 128)
        return refine(source, request._replace(squaring_error=error), pilot, dtype)


def _located(block: Block) -> tuple[Spectrum, float]:
    centroid, centred = centre(block)
    return Spectrum.unknown(centroid, host(centred)), squaring_error(block.values, block)


def _sampled(block: Block) -> tuple[Factor, float]:
    return Factor.of(block), squaring_error(block.values, block)


def _is_at_hand(source: Source) -> bool:
    return source.traits.home != "remote" and not source.traits.cost


def _may_be_single(source: Source, request: Request) -> bool:
    """Whether products in float32 have a fair chance: for few components, or a flat spectrum."""
    width = len(source.columns)
    if request.leading and 2 * request.leading <= width:
        return True
    return source.count_rows(enough := 40 * width) >= enough and source.pilot(_is_flat, 2 * width)


def _is_flat(block: Block) -> bool:
    centred = centre(block)[1]
    return is_well_conditioned(centred.T @ centred, 0.002)


def refine(source: Source, request: Request, pilot: Spectrum, dtype: str = "float64") -> Spectrum:
    """Preconditions, measures, solves and judges, until the promise is kept: nearly always once."""
    rough = _is_at_hand(source) and (source.traits.rows or np.inf) < 8 * len(source.columns)
    for margin in _MARGINS:
        by = precondition(pilot, request._replace(tolerance=request.tolerance / margin), dtype)
        products = measure(source, by)
        if not products.rows or not _in_range(products):
            pilot = Spectrum.of(tsqr(source), request)
            if not pilot.centroid.rows:
                return pilot
        else:
            estimate = solve(products, by, pilot, request, rough or dtype == "float32")
            kept = estimate.keeps(request)
            if not (kept or by.thin.any()) and dtype == "float64" and by.equilibration is None:
                estimate = second_look(source, estimate, request)
                kept = estimate.keeps(request)
            if kept and (not by.thin.any() or _is_orthonormal(estimate.spectrum)):
                return estimate.settled()
            pilot = estimate.spectrum if dtype == "float64" else pilot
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
