"""Intervals for variances and loadings, from refitting to resampled rows (Efron, 1979)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from closefit.engine import Factor, Request, column_norms, decompose_factor
from closefit.errors import ClosefitError
from closefit.inference.dispersion import coverage_factor
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, Source
from closefit.types import Floats
from ..checks import divisor
from ..result import Result
from .views.summary import bootstrap_summary

if TYPE_CHECKING:
    from .result import PCA

_ROWS_PER_DOF = 8  # a variance's error is a fourth moment, which in heavy tails rests on few rows
_LEAST_DOF = 2  # with fewer, Student's t is so wide that the intervals would say nothing
_STRETCH = 2  # where variances are tied, the resamples show only about half of the estimate's bias
_SAME_SPREAD = 1e-4  # a fit in single precision has its columns' spreads to more digits than this


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Result, kind="Bootstrap"):
    """Intervals from resampling. The first axis of each array is lower, upper.

    Attributes:
        columns: The names of the m columns.
        variances: (2, k)
        loadings: (2, k, m) With signs matched to the model's.
        level: How often each interval is meant to hold the true value.
        resamples: How many times the rows were resampled.
    """

    columns: tuple[str, ...]
    variances: Floats
    loadings: Floats
    level: float
    resamples: int

    _summary = bootstrap_summary


def bootstrap(model: "PCA", source: Source, resamples: int, level: float, seed: int) -> Bootstrap:
    """Resamples the rows that the model was fitted to, which are held in memory meanwhile."""
    block = _fitted_rows(model, source)

    def resampled_loadings(draw: int) -> Floats:
        return _loadings_like(model, _resampled(block, np.random.default_rng([seed, draw])))

    draws = np.array(list(in_parallel(resampled_loadings, range(resamples))))
    variances = _variance_intervals(model, np.square(draws).sum(axis=2), level)
    loadings = _interval(model.loadings, draws, level, model.n)
    return Bootstrap(model.columns, variances, loadings, level, resamples)


def _fitted_rows(model: "PCA", source: Source) -> Block:
    block = source.gather()
    if model.inliers is not None and len(model.inliers) == len(block):
        block = block.take(model.inliers)
    block = block.without_zero_weights().complete()
    if block.n != model.n or model.imputed:
        raise ClosefitError(
            f"the model was fitted to {model.n:g} rows, and these are {block.n} complete ones. "
            "Resampling needs the rows and counts of a fit without filled gaps."
        )
    if not _has_spreads_of(model, block):
        raise ClosefitError(
            "these rows do not have the model's variances. Give the rows and weights of the fit."
        )
    return block


def _has_spreads_of(model: "PCA", block: Block) -> bool:
    factor = Factor.of(block)
    norms = column_norms(factor.root_for(model.centered))
    spreads = norms / np.sqrt(divisor(factor.centroid, model.ddof)) / model.scale
    fitted = np.sqrt(model.column_variances)
    return bool(np.allclose(spreads, fitted, rtol=0, atol=_SAME_SPREAD * fitted.max()))


def _resampled(block: Block, rng: np.random.Generator) -> Block:
    """The block with n of its n observations drawn with replacement."""
    if block.counts is None:
        drawn = np.bincount(rng.integers(len(block), size=len(block)), minlength=len(block))
    else:
        drawn = rng.multinomial(block.n, block.counts / block.n)
    return replace(block, weights=drawn * block.observation_weights(), counts=drawn.astype(float))


def _loadings_like(model: "PCA", block: Block) -> Floats:
    """(k, m) The loadings of other rows, fitted as the model was and with its signs."""
    request = Request(centred=model.centered, standardised=model.scaled)
    spectrum = decompose_factor(Factor.of(block), request)
    found = min(model.k, len(spectrum.vectors))
    loadings = np.zeros(model.components.shape)
    loadings[:found] = spectrum.singular[:found, None] * spectrum.vectors[:found]
    loadings[np.sum(loadings * model.components, axis=1) < 0] *= -1
    if not model.scaled:
        loadings /= np.sqrt(divisor(spectrum.centroid, model.ddof))
    return loadings


def _variance_intervals(model: "PCA", draws: Floats, level: float) -> Floats:
    """(2, k) Intervals on a logarithmic scale, where a variance's error is nearly symmetric."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = _interval(np.log(model.variances), np.log(draws), level, model.n)
    # A resample that loses a component altogether has no logarithm.
    widest = np.outer([0, _STRETCH], draws.max(axis=0))
    return np.where(np.isfinite(logs), np.exp(logs), widest)


def _interval(estimate: Floats, draws: Floats, level: float, n: float) -> Floats:
    """A t interval, stretched against the bias that the resamples show.

    Sampling spreads variances apart, and resampling does so again, so percentiles would have that
    bias twice.
    """
    bias = draws.mean(axis=0) - estimate
    stretch = _STRETCH * np.array([np.maximum(bias, 0), np.minimum(bias, 0)])
    dof = max(min(n / _ROWS_PER_DOF, len(draws) - 1), _LEAST_DOF)
    margin = draws.std(axis=0, ddof=1) * coverage_factor(level, dof)
    bounds: Floats = estimate - stretch + np.array([-margin, margin])
    return bounds
