"""The one selector. A spectrum and a factor both come through it, and so are equally accurate.

For n rows of m columns, of which k components are wanted, the first line that holds decides:

    The rows pass only once                           tsqr
    Few columns, and few values                       dense, and then gram if that falls short
    Few columns                                       gram
    k is small, and a direct route is slow or large   iteration, and if it fails a line below
    n ≥ m                                             gram
    The rows are on a device or a cluster             tsqr
    Otherwise                                         dual

docs/mathematics.md has the same table, and `tuning.py` says how few and how slow.
"""

import math
from dataclasses import replace
from typing import Literal, NamedTuple

from closefit.errors import ClosefitError, counted, option
from closefit.runtime.blas import serial_blas
from closefit.runtime.memory import memory, require_memory
from closefit.sources import ArraySource, Derived, Source
from closefit.sources.columns import gappiest
from closefit.types import EPSILON, Floats, Mask
from . import tuning
from .centroid import centre, rounding_norms
from .dense import blas_for
from .dual import dual_of_factor, dual_spectrum
from .factor import Factor, Summarised, tsqr
from .krylov.lanczos import BLOCK, RESIDUAL, basis_size, leading_spectrum
from .krylov.operator import GramOperator
from .refinement import gram_spectrum, refine
from .spectrum import COMPUTED_SLACK, ZERO, Request, Spectrum
from .vectors import column_norms

SINGLE_WIDTH, SINGLE_TOLERANCE = 64, 4e-6
"""What is promised for float32 data of more columns, so that its products may run in float32."""
_MOST_PASSES = 3000

Direct = Literal["tsqr", "dense", "gram", "gram32", "dual"]


class Plan(NamedTuple):
    """A direct route, unless none fits in memory, and the passes that iteration gets first."""

    direct: Direct | None
    passes: int = 0


def select(source: Source, request: Request, allow_single: bool = False) -> Plan:
    """The table above. A request that cannot fit is refused at once."""
    m, traits = len(source.columns), source.traits
    if not traits.repeatable:
        return Plan("tsqr")
    remote = traits.home == "remote"
    single = allow_single and m > SINGLE_WIDTH and (source.schema.epsilon > EPSILON).all()
    gram: Direct = "gram32" if single and not remote else "gram"
    if m <= tuning.DUAL_WIDTH:
        n = traits.rows or math.inf
        small = n * m <= tuning.SMALL_VALUES if remote else n * m < tuning.COMPILED_VALUES
        return Plan("dense" if small else gram)
    n = source.count_rows(up_to=m)
    direct = gram if n >= m else "tsqr" if remote else "dual"
    return _by_cost(source, n, request.leading, direct)


def _by_cost(source: Source, n: int, k: int | None, direct: Direct) -> Plan:
    """Weighs a direct route against iteration, by their operations and their memory."""
    m, traits = len(source.columns), source.traits
    s, stored = min(n, m), n * m if traits.stored is None else traits.stored
    working = 6 * s**2 + (stored if n < m and traits.home != "array" else 0)
    if k is None or 4 * k > s:
        require_memory(working + (k or s) * m, f"{counted(k or s, 'component')} of {n:,} × {m:,}")
        return Plan(direct)

    basis = basis_size(k, m)
    per_value = (4 if traits.stored is None else 8) * BLOCK
    per_pass = stored * (per_value + traits.cost) + 8 * BLOCK * basis * m + 10 * basis**3
    operations = n * m * (s + traits.cost) + 10 * s**3
    fits = 8 * (working + k * m) <= memory()
    roomy = 8 * working <= max(tuning.MODEST_BYTES, 2 * stored)
    quick = operations < tuning.TRIVIAL_OPERATIONS or (roomy and operations < (24 + k) * per_pass)
    if fits and quick and direct != "tsqr":
        return Plan(direct)
    require_memory((1.5 * basis + 8 * BLOCK) * m, f"{counted(k, 'component')} of {m:,} columns")
    if not fits:
        return Plan(None, _MOST_PASSES)
    # On a flat spectrum, iteration gives up once it has cost twice what the direct route would.
    return Plan(direct, min(max(int(2 * operations / per_pass), 100 + 2 * k), _MOST_PASSES))


def decompose(source: Source, request: Request, *, allow_single: bool = False) -> Spectrum:
    """The spectrum of a source, as accurate as the promise says."""
    plan = select(source, request, allow_single)
    rows = Summarised(tsqr(source), source.schema) if plan == Plan("tsqr") else source
    with blas_for(len(source.columns)):
        spectrum = _follow(plan, rows, request)
        if not spectrum.centroid.rows:
            raise nothing_left(source, spectrum.centroid.dropped)
        if request.standardised and request.centred:  # which would blow rounding up into a variance
            rounding = rounding_norms(spectrum.centroid, source.schema.epsilon)
            if (constant := (spectrum.norms > 0) & (spectrum.norms <= rounding)).any():
                return _follow(plan, _levelled(rows, constant, spectrum.centroid.high), request)
    return spectrum


def _levelled(source: Source, constant: Mask, mean: Floats) -> Source:
    if isinstance(source, Summarised):
        return Summarised(source.factor.levelled(constant), source.schema)
    return Derived(source, lambda block: block.mapped((~constant).astype(float), mean * constant))


def summarise(source: Source) -> Factor:
    """The factor of a source, which may have no usable row."""
    request, width = Request(standardised=True), len(source.columns)
    plan = select(source, request)
    # Fewer rows than columns are, once centred, their own best root.
    few = plan.direct == "dual" or (plan.direct == "dense" and source.count_rows(width) < width)
    if few or plan.direct == "tsqr":
        return tsqr(source)
    with blas_for(width):
        return _follow(plan, source, request).factor()


def _follow(plan: Plan, source: Source, request: Request) -> Spectrum:
    if plan.passes and request.leading:
        with serial_blas():
            operator = GramOperator.of(source, request)
            if spectrum := leading_spectrum(operator, request.leading, plan.passes):
                return spectrum
    match plan.direct:
        case "tsqr":
            return decompose_factor(tsqr(source), request)
        case "dense":
            remote = source.traits.home == "remote"
            factor = tsqr(source) if remote else Factor(*centre(source.gather()))
            return decompose_factor(factor, request, source)
        case "gram":
            return gram_spectrum(source, request)
        case "gram32":
            return gram_spectrum(source, request._replace(tolerance=SINGLE_TOLERANCE), "float32")
        case "dual":
            return dual_spectrum(source.compact().gather(), request)
    raise ClosefitError(
        f"the components did not reach a residual of {RESIDUAL:g}, and an exact method would "
        f"not fit in memory. Ask for fewer, or use {option('scale')} if units differ."
    )


def decompose_factor(factor: Factor, request: Request, source: Source | None = None) -> Spectrum:
    """The spectrum of a summary, refined from its rows where they are at hand and needed."""
    if max(len(factor.root), tuning.DUAL_WIDTH) < factor.root.shape[1]:
        return dual_of_factor(factor, request)
    width = factor.root.shape[1]
    if width > tuning.FEW_VECTORS_WIDTH and 4 * (request.leading or width) <= width:
        rows = ArraySource(factor.root_for(request.centred))  # which have the same Gram matrix
        found = gram_spectrum(rows, request._replace(centred=False, slack=COMPUTED_SLACK))
        if found.later:  # or else a root's rounding has to be told from its small components
            return replace(found, centroid=factor.centroid)
    spectrum = Spectrum.of(factor, request)
    floor = ZERO * spectrum.rounding
    # Without the rows there is no second look, and merging adds roundings of its own.
    noise = spectrum.singular <= (floor if source else 3 * floor)
    if source and (doubtful := ~noise & (floor > request.tolerance * spectrum.singular)).any():
        # The roundings of many columns do not all add up.
        errors = (
            2
            * ZERO
            * EPSILON
            * column_norms((spectrum.vectors * spectrum.norms / spectrum.units).T)
        )
        scales = request.error_scales(spectrum.singular, ~noise)
        if (doubtful & (errors > request.tolerance * scales)).any():
            return refine(source, request, spectrum)
    return spectrum.without_noise(noise)


def nothing_left(source: Source, dropped: int) -> ClosefitError:
    if not dropped:
        return ClosefitError("every weight is zero. Give some rows a positive weight.")
    return ClosefitError(
        f"no row is left: {counted(dropped, 'row has', 'rows have')} a gap. "
        f"{gappiest(source)} In pca, {option('missing', 'impute')} fills gaps."
    )
