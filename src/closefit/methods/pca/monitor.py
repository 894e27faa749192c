"""The limits of T² and Q under principal components."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from closefit.errors import ClosefitError, option
from closefit.inference.limits import QuadraticForm, t2_limit
from closefit.inference.monitor import Limits, Monitor
from closefit.inference.normal_law import ROWS_PER_COLUMN
from closefit.inference.subspace import MissingCells, Subspace
from closefit.types import EPSILON, Floats
from .few_rows import q_limit_of_few_rows

if TYPE_CHECKING:
    from .result import PCA

_TEXTBOOK_UP_TO = 1.05
"""New rows have larger residuals than fitted ones. Q's limit follows once that passes 5%."""

_FARTHEST_ROW = 100.0
_ROUNDINGS = 10.0
"""Q's limit is above so many roundings of a row that lies so many standard deviations out."""

_NOTHING_LEFT = 1e-13
"""A smaller share of the total variance is the rounding of a difference, and no variance."""

_STEEPEST_POWER = 60.0
"""Brackets the search for the power. At twice the rank, this leaves 2⁻⁶⁰: only rounding."""


def monitor_of(model: "PCA", alpha: float, training: bool) -> Monitor:
    """Judges new rows, or with `training` the rows that the model was fitted to."""
    # A component without variance has no scale for T², so it counts toward Q.
    model = model.first(int(np.count_nonzero(model.variances)))
    if model.n <= model.k + 1 and model.k < len(model.columns):
        raise ClosefitError(
            f"{model.k} components fit {model.n:g} rows exactly, so no row can be judged against "
            f"them. Fit fewer, as with {option('k', 'auto')}."
        )
    left = _variances_left(model)
    subspace = Subspace(
        directions=model.components.T * model.whitening,
        loadings=model.loadings.T,
        is_orthogonal=True,
        missing_cells=_missing_cells(model, left),
    )
    return Monitor(model.columns, model._scaling, subspace, _limits(model, left, alpha, training))


def _limits(model: "PCA", left: Floats, alpha: float, training: bool) -> Limits:
    has_both_distances = model.k and left.any()
    each = alpha / 2 if has_both_distances else alpha
    # The laws are those of variances over n − 1.
    correction = (model.n - model.ddof) / (model.n - 1) if model.n > 1 else 1.0
    t2 = t2_limit(model.k, model.n, each, training=training) * correction
    q = _q_limit(model, left, each, training) / correction
    size = np.abs(model.mean / model.scale).sum() + _FARTHEST_ROW * np.sqrt(model.total_variance)
    rounding = max((_ROUNDINGS * EPSILON * size) ** 2, np.finfo(float).tiny)
    return Limits(t2, max(q, rounding), alpha)


def _q_limit(model: "PCA", left: Floats, alpha: float, training: bool) -> float:
    k = model.k
    n = int(model.n)
    # Some rows must be spare: the inverse of an estimated variance has a mean only for n > 3.
    if model._has_all_variances and k + 3 < n < ROWS_PER_COLUMN * len(model.columns):
        limit = q_limit_of_few_rows(model.all_variances, k, n, alpha, training=training)
        if model.scaled and not training:
            # The inverse of an estimated variance is too large by this factor, in the mean.
            return (n - 1) / (n - 3) * limit
        return limit
    limit = QuadraticForm.of(left).limit(alpha)
    if training:
        return limit
    growth = (n + 1) / n * ((n - 1) / max(n - k - 1, 1)) ** 2
    return limit * max(growth / _TEXTBOOK_UP_TO, 1)


def _missing_cells(model: "PCA", left: Floats) -> MissingCells:
    """The model's law, with its noise as strong as it is along the directions that have it."""
    # Box's degrees of freedom of Q, less the unevenness that sampling alone gives variances.
    shares = left / (left.sum() or 1.0)
    by_sampling = 1 / max(model.n - model.k, 1)
    dimensions = max(len(model.columns) - model.k, 1)
    dof = float(1 / max(shares @ shares - by_sampling, 1 / dimensions))
    return MissingCells(replace(model._law, noise=model._law.noise * dimensions / dof), dof)


def _variances_left(model: "PCA") -> Floats:
    """The variances of the components that were not kept.

    Where only their sum is known, they fall as a power law from the last one that was kept.
    """
    found = model.dropped_variances
    if model._has_all_variances:
        return found
    unknown = model.total_variance - model.variances.sum() - found.sum()
    known = max(model.k + len(found), 1)
    ranks = np.arange(known + 1, min(model.n, len(model.columns)) + 1) / known
    if unknown <= _NOTHING_LEFT * model.total_variance or not len(ranks):
        return found
    last = model.variances[-1] if model.k else model.total_variance

    def surplus(power: float) -> float:
        return float(last * np.sum(ranks**-power) - unknown)

    if surplus(0.0) <= 0:
        power = 0.0
    elif surplus(_STEEPEST_POWER) >= 0:
        power = _STEEPEST_POWER
    else:
        power = scipy.optimize.brentq(surplus, 0.0, _STEEPEST_POWER)
    tail = ranks**-power
    return np.concatenate([found, tail * unknown / tail.sum()])
