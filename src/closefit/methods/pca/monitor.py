"""The limits of T² and Q under principal components."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.inference.limits import QuadraticForm, least_q_limit, t2_limit
from closefit.inference.monitor import Limits, Monitor
from closefit.inference.normal_law import ROWS_PER_COLUMN
from closefit.inference.subspace import MissingCells, Subspace
from closefit.types import Floats, Indices

if TYPE_CHECKING:
    from .result import PCA

_TEXTBOOK_UP_TO = 1.05  # Q's limit follows the larger residuals of new rows once they grow by 5%
_FARTHEST_ROW = 100.0  # in standard deviations: Q's limit is above the rounding of such a row
_NOTHING_LEFT = 1e-13  # a smaller share of the total variance is the rounding of a difference
_STEEPEST_POWER = 60.0  # at twice the rank, this power law leaves 2⁻⁶⁰: only rounding
_POWER_HALVINGS = 40  # which find the power to 5e-11

# For the simulation of few rows.
_LARGEST_RATIO = 1e4  # a component so far above the dropped ones is certain; more only costs digits
_TIE_BREAK = 1e-9  # each variance loses this share more than the last, so that a root lies between
_GROUPS = 80  # sets speed: the dropped variances are simulated in groups of similar size
_SIMULATED_VALUES = 1e6  # trades time for precision: the mean of Q is good to √(2 / draws)
_LEAST_DRAWS = 100
_MOST_DRAWS = 2000
_ROOT_HALVINGS = 45  # leaves a root within 3e-14 of its bracket, which float64 can tell
_LEAST_RELATIVE_VARIANCE = 1e-12  # keeps the degrees of freedom finite if all rows have the same Q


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
    return Limits(t2, max(q, least_q_limit(size)), alpha)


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
    # `scipy.optimize` finds such roots too, but takes longer to import than a check takes.
    low, high = 0.0, _STEEPEST_POWER
    for _ in range(_POWER_HALVINGS):
        power = (low + high) / 2
        tail = ranks**-power
        if last * tail.sum() > unknown:
            low = power
        else:
            high = power
    return np.concatenate([found, tail * unknown / tail.sum()])


def q_limit_of_few_rows(
    variances: Floats, k: int, n: int, alpha: float, *, training: bool
) -> float:
    """Q's limit where the n rows are too few for the small variances to be taken at their word.

    It is fitted to the Q of rows left out in turn. The rows are not needed: given all variances, a
    normal row's scores point in a random direction, so such rows can be simulated.
    """
    variances = variances[variances > 0]
    if len(variances) <= k:
        return 0.0
    unit = variances[k]
    dof = max(n - 1, len(variances))
    positions = np.arange(len(variances))
    caps = _LARGEST_RATIO * (1 + 1 / (positions + 1))  # which fall, so that they make no ties
    separated = np.minimum(variances / unit, caps) * (1 - _TIE_BREAK) ** positions
    sizes, counts = _grouped(separated, k)
    squares = _squared_scores(sizes, counts, k, unseen=dof - len(variances))

    if training:
        q = squares[:, k:].sum(axis=1)
        return QuadraticForm(unit * q.mean() * dof * dof / n, _box_dof(q)).limit(alpha)
    q = squares.sum(axis=1) - _held_after_leaving(sizes, squares, k)
    law = QuadraticForm(unit * q.mean() * dof * (n + 1) / n, _box_dof(q))
    return law.limit_from(dof - k + 1, alpha)


def _grouped(variances: Floats, k: int) -> tuple[Floats, Indices]:
    """The first k variances and then the means of ever larger groups, with each one's count."""
    later = np.geomspace(1, len(variances) - k + 1, _GROUPS).round().astype(int) - 1
    edges = np.append(np.arange(k), k + np.unique(later))
    counts = np.diff(edges)
    return np.add.reduceat(variances, edges[:-1]) / counts, counts


def _squared_scores(sizes: Floats, counts: Indices, k: int, unseen: int) -> Floats:
    """The squared scores of simulated rows, summed in each group of components.

    The squares of a random unit vector follow a Dirichlet law. `unseen` of its dimensions belong
    to no component.
    """
    affordable = _SIMULATED_VALUES / (k * len(sizes) + 1)
    draws = int(np.clip(affordable, _LEAST_DRAWS, _MOST_DRAWS))
    shapes = np.append(counts, unseen) / 2
    gammas = np.random.default_rng(0).gamma(shapes, size=(draws, len(shapes)))
    shares: Floats = gammas / gammas.sum(axis=1, keepdims=True)
    return shares[:, :-1] * sizes


def _box_dof(q: Floats) -> float:
    """The degrees of freedom of the scaled χ² with the same mean and variance (Box, 1954)."""
    squared_mean = q.mean() ** 2
    return float(2 * squared_mean / max(q.var(), _LEAST_RELATIVE_VARIANCE * squared_mean))


def _held_after_leaving(sizes: Floats, squares: Floats, k: int) -> Floats:
    """How much of each row z lies along the first k components of the other rows.

    Those are the eigenvectors of diag(sizes) − zzᵀ, from its secular equation (Golub, 1973). The
    jth root lies between sizes j and j + 1. It is sought as a share of that bracket, below size j.
    """
    brackets = sizes[:k] - sizes[1 : k + 1]
    differences = sizes - sizes[:k, None]
    low = np.zeros((len(squares), k))
    high = np.ones((len(squares), k))
    for _ in range(_ROOT_HALVINGS):
        middle = (low + high) / 2
        inverses = 1 / (differences + (middle * brackets)[:, :, None])
        is_above_root = (inverses @ squares[:, :, None])[:, :, 0] > 1
        low = np.where(is_above_root, middle, low)
        high = np.where(is_above_root, high, middle)
    held: Floats = (1 / (np.square(inverses) @ squares[:, :, None])).sum(axis=(1, 2))
    return held
