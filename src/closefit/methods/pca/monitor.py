"""The limits of T² and Q under principal components."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.inference.limits import Law, QuadraticForm, least_q_limit, t2_limit
from closefit.inference.monitor import Limits, Monitor
from closefit.inference.normal_law import ROWS_PER_COLUMN
from closefit.inference.subspace import MissingCells, Subspace
from closefit.inference.tails import Tails
from closefit.types import Floats
from .few_rows import q_law_of_few_rows

if TYPE_CHECKING:
    from .result import PCA

_TEXTBOOK_UP_TO = 1.05  # Q's limit follows the larger residuals of new rows once they grow by 5%
_FARTHEST_ROW = 100.0  # in standard deviations: Q's limit is above the rounding of such a row
_NOTHING_LEFT = 1e-13  # a smaller share of the total variance is the rounding of a difference


def monitor_of(model: "PCA", alpha: float, training: bool) -> Monitor:
    """Judges new rows, or with `training` the rows that the model was fitted to."""
    # A component without variance has no scale for T², so it counts toward Q.
    if not model.variances.all():
        model = model.first(int(np.count_nonzero(model.variances)))
    if model.n <= model.k + 1 and model.k < len(model.columns):
        raise ClosefitError(
            f"{model.k} components fit {model.n:g} rows exactly, so no row can be judged against "
            f"them. Fit fewer, as with {option('k', 'auto')}."
        )
    left = variances_left(model)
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
    q_of_normal_rows = _q_law(model, left, training)

    def t2_law(alpha: float) -> float:
        return t2_limit(model.k, model.n, alpha, training=training) * correction

    def q_law(alpha: float) -> float:
        return q_of_normal_rows(alpha) / correction

    t2, q = t2_law(each), q_law(each)
    if not training and model.tails:
        t2_tails, q_tails = model.tails
        if model.k:
            t2 = _held_out_limit(t2_tails, model.k, t2_law, each)
        if left.any():  # where those variances are a guess, the rows know better
            q = _held_out_limit(q_tails, model.k, q_law if model._has_all_variances else None, each)
    size = np.abs(model.mean / model.scale).sum() + _FARTHEST_ROW * np.sqrt(model.total_variance)
    return Limits(t2, max(q, least_q_limit(size)), alpha)


def _held_out_limit(tails: Tails, k: int, law: Law | None, alpha: float) -> float:
    """Outliers widen a law that was fitted to all rows, so then the other rows give the law."""
    if law is None or tails.outliers[k]:
        law = tails.law(k)
    return tails.limit(k, law, alpha)


def _q_law(model: "PCA", left: Floats, training: bool) -> Law:
    """The limits of Q if the rows are normal."""
    k = model.k
    n = int(model.n)
    # Some rows must be spare: the inverse of an estimated variance has a mean only for n > 3.
    if model._has_all_variances and k + 3 < n < ROWS_PER_COLUMN * len(model.columns):
        law = q_law_of_few_rows(model.all_variances, k, n, training=training)
        # The inverse of an estimated variance is too large by this factor, in the mean.
        growth = (n - 1) / (n - 3) if model.scaled else 1.0
    else:
        law = QuadraticForm.of(left).limit
        growth = (n + 1) / n * ((n - 1) / max(n - k - 1, 1)) ** 2 / _TEXTBOOK_UP_TO
    if training:
        return law
    return lambda alpha: law(alpha) * max(growth, 1)


def _missing_cells(model: "PCA", left: Floats) -> MissingCells:
    """The model's law, with its noise as strong as it is along the directions that have it."""
    # Box's degrees of freedom of Q, less the unevenness that sampling alone gives variances.
    shares = left / (left.sum() or 1.0)
    by_sampling = 1 / max(model.n - model.k, 1)
    dimensions = max(len(model.columns) - model.k, 1)
    dof = float(1 / max(shares @ shares - by_sampling, 1 / dimensions))
    return MissingCells(replace(model._law, noise=model._law.noise * dimensions / dof), dof)


def variances_left(model: "PCA") -> Floats:
    """The variances of the components that were not kept.

    Where only their sum is known, they fall as a power law from the last one that was kept.
    """
    found = model.dropped_variances
    if model._has_all_variances:
        return found
    unknown = model.total_variance - model.variances.sum() - found.sum()
    known = max(model.k + len(found), 1)
    ranks = np.arange(known + 1, min(model.n, len(model.columns)) + 1) / (known + 1)
    if unknown <= _NOTHING_LEFT * model.total_variance or not len(ranks):
        return found
    last = model.variances[-1] if model.k else model.total_variance
    power = 1 + known / (unknown / last + 1 / 2)  # at which an endless tail would have that sum
    tail = ranks**-power
    return np.concatenate([found, tail * unknown / tail.sum()])
