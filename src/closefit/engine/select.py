"""Chooses the way to a spectrum. The user never has to."""

import math

from closefit.engine.costs import WIDE, plan
from closefit.engine.dual import dual_of_factor, dual_spectrum
from closefit.engine.factor import Factor, fold_factor
from closefit.engine.gram.refine import refine
from closefit.engine.krylov.lanczos import RESIDUAL, leading_spectrum
from closefit.engine.krylov.operator import GramOperator
from closefit.engine.spectrum import ZERO, Request, Spectrum
from closefit.errors import ClosefitError, counted, option
from closefit.runtime.blas import blas_for, serial_blas
from closefit.sources import Source
from closefit.types import EPSILON

SINGLE_TOLERANCE = 4e-6
"""What is asked of wide float32 data, so that its products may run in float32."""

_SMALL = 2**14
_PILOT_WIDTH = 256
_PILOT_PAYS_FROM = 2**21


def decompose(source: Source, request: Request, *, allow_single: bool = False) -> Spectrum:
    """The spectrum of a source, as accurate as the promise says."""
    width = len(source.columns)
    small = source.rows is not None and source.rows * width <= _SMALL
    with blas_for(width):
        if not source.repeatable:
            spectrum = decompose_factor(fold_factor(source), request)
        elif small and width <= WIDE:
            spectrum = decompose_factor(fold_factor(source), request, source)
        else:
            spectrum = _by_plan(source, request, allow_single)
    if not spectrum.centroid.rows:
        raise nothing_left(spectrum.centroid.dropped)
    return spectrum


def summarise(source: Source) -> Factor:
    """The factor of a source, which may have no usable row."""
    width = len(source.columns)
    values = math.inf if source.rows is None else source.rows * width
    if not source.repeatable or width > _PILOT_WIDTH or _SMALL < values <= _PILOT_PAYS_FROM:
        return fold_factor(source)
    request = Request(standardised=True)
    with blas_for(width):
        if values > _SMALL:
            return _from_products(source, request, False).factor()
        factor = fold_factor(source)
        if len(factor.root) < width:  # the root is then the centred rows themselves
            return factor
        return decompose_factor(factor, request, source).factor()


def _by_plan(source: Source, request: Request, allow_single: bool) -> Spectrum:
    passes, dual, exact_fits = plan(source, request)
    if passes and request.leading:
        with serial_blas():
            spectrum = leading_spectrum(GramOperator.of(source, request), request.leading, passes)
        if spectrum:
            return spectrum
    if not exact_fits:
        raise ClosefitError(
            f"the components did not reach a residual of {RESIDUAL:g}, and an exact method would "
            f"not fit in memory. Ask for fewer, or use {option('scale')} if units differ."
        )
    if dual and source.remote:
        return decompose_factor(fold_factor(source), request)
    if dual:
        return dual_spectrum(source.compact().gather(), request)
    return _from_products(source, request, allow_single)


def decompose_factor(factor: Factor, request: Request, source: Source | None = None) -> Spectrum:
    """The spectrum of a summary, refined from its rows where they are at hand and needed."""
    if max(len(factor.root), WIDE) < factor.root.shape[1]:
        return dual_of_factor(factor, request)
    spectrum = Spectrum.of(factor, request)
    floor = ZERO * spectrum.rounding
    # Without the rows there is no second look, and merging adds roundings of its own.
    noise = spectrum.singular <= (floor if source else 3 * floor)
    if source and (~noise & (floor > request.tolerance * spectrum.singular)).any():
        return refine(source, request, spectrum)
    return spectrum.without_noise(noise)


def _from_products(source: Source, request: Request, allow_single: bool) -> Spectrum:
    width = len(source.columns)
    single = allow_single and width > 64 and not source.remote
    if single and (source.grain > EPSILON).all():
        rough = Spectrum.unknown(source.glance(Factor.of, 64))
        return refine(source, request._replace(tolerance=SINGLE_TOLERANCE), rough, "float32")
    if width > _PILOT_WIDTH:  # solving a sample would cost as much as a second pass
        return refine(source, request, Spectrum.unknown(source.glance(Factor.of, 64)))
    # BLAS's threads spin for a while after any call, on the cores that the pass needs.
    with serial_blas():
        sample = source.glance(Factor.of, max(1024, 12 * width))
        return refine(source, request, Spectrum.of(sample, request))


def nothing_left(dropped: int) -> ClosefitError:
    """The error for data without a usable row."""
    if not dropped:
        return ClosefitError("every weight is zero. Give some rows a positive weight.")
    return ClosefitError(
        f"no row is left: {counted(dropped, 'row has', 'rows have')} a gap. "
        f"Leave out the columns with most gaps with {option('exclude', '…')}, "
        f"or fill the gaps in pca with {option('missing', 'impute')}."
    )
