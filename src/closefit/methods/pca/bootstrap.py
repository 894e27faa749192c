"""Intervals for variances and loadings, from refitting to resampled rows (Efron, 1979)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from closefit.display import Document
from closefit.engine import Factor, Request, decompose_factor
from closefit.errors import ClosefitError
from closefit.runtime.threads import in_parallel
from closefit.sources import Source
from closefit.types import Floats
from ..result import Result
from .views.summary import bootstrap_summary

if TYPE_CHECKING:
    from .result import PCA


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Result, kind="Bootstrap"):
    """Intervals from resampling. The first axis of each array is lower, upper.

    Attributes:
        columns: The names of the m columns.
        variances: (2, k)
        loadings: (2, k, m) With signs matched to the model's.
        level: How often each is meant to hold the true value.
        resamples: How many there were.
    """

    columns: tuple[str, ...]
    variances: Floats
    loadings: Floats
    level: float
    resamples: int

    def _summary(self) -> Document:
        return bootstrap_summary(self)


def bootstrap(model: "PCA", source: Source, resamples: int, level: float, seed: int) -> Bootstrap:
    """Resamples the rows that the model was fitted to, which are held in memory meanwhile."""
    block = source.gather()
    if model.inliers is not None and len(model.inliers) == len(block):
        block = block.take(model.inliers)
    block, k = block.complete(), model.k
    if len(block) != model.n or model.imputed:
        raise ClosefitError(
            f"the model was fitted to {model.n:g} rows, and these are {len(block)} complete ones. "
            "Resampling needs the rows of a fit without weights or filled gaps."
        )
    request = Request(model.centered, model.scaled)

    def loadings_of(draw: int) -> Floats:
        picks = np.random.default_rng([seed, draw]).integers(len(block), size=len(block))
        resampled = replace(block, weights=np.bincount(picks, minlength=len(block)).astype(float))
        spectrum = decompose_factor(Factor.of(resampled), request)
        found, loadings = min(k, len(spectrum.vectors)), np.zeros(model.components.shape)
        loadings[:found] = spectrum.singular[:found, None] * spectrum.vectors[:found]
        signs = np.where(np.sum(loadings * model.components, axis=1) < 0, -1.0, 1.0)
        return loadings * signs[:, None] / (1.0 if model.scaled else np.sqrt(model.n - model.ddof))

    draws = np.array(list(in_parallel(loadings_of, range(resamples))))
    squares = np.square(draws).sum(axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = _interval(np.log(model.variances), np.log(squares), level, model.n)
    # A resample that loses a component altogether leaves its variance unbounded below.
    variances = np.where(np.isfinite(logs), np.exp(logs), np.outer([0, 2], squares.max(axis=0)))
    loadings = _interval(model.loadings, draws, level, model.n)
    return Bootstrap(model.columns, variances, loadings, level, resamples)


def _interval(estimate: Floats, draws: Floats, level: float, n: float) -> Floats:
    """A t interval, stretched against the bias that the resamples show.

    Sampling spreads variances apart, and resampling does so again, so percentiles would have that
    bias twice. Where variances are tied, the resamples show only about half of it.
    """
    bias, error = draws.mean(axis=0) - estimate, draws.std(axis=0, ddof=1)
    # The error of a variance is itself a fourth moment, and so rests on few degrees of freedom.
    reach = error * scipy.special.stdtrit(max(min(n / 8, len(draws) - 1), 2), (1 + level) / 2)
    stretch = 2 * np.array([np.maximum(bias, 0), np.minimum(bias, 0)])
    bounds: Floats = estimate - stretch + np.array([-reach, reach])
    return bounds
