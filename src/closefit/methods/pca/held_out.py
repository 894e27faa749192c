"""The T² and Q that rows would have had if each had been left out of the fit.

A row pulls the components toward itself, and so has a smaller Q than a new row. No refit is needed
to undo that. Leaving out a row with scores z takes zzᵀ from the diagonal matrix of eigenvalues λ.
The new eigenvector at the level μ of the dropped ones then has the entries z / (λ − μ) (Golub,
1973), and the row's Q is its squared length along that vector.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from closefit.engine import nonzero
from closefit.inference.tails import Tails
from closefit.sources import Block
from closefit.types import EPSILON, Floats
from .monitor import scaling_growth, variances_left

if TYPE_CHECKING:
    from .result import PCA


def held_out_tails(model: "PCA", sample: Callable[[], Block]) -> tuple[Tails, Tails] | None:
    """The tails of T² and of Q under 0, 1, 2, … components, from a sample of the fitted rows."""
    rows = sample().usable()
    if not len(rows) or not model.total_variance or model.n <= 2:
        return None
    t2, q = held_out_distances(model, rows)
    return Tails.of(t2.T, rows.counts), Tails.of(q.T, rows.counts)


def held_out_distances(model: "PCA", rows: Block) -> tuple[Floats, Floats]:
    """(n, c) T² and Q of fitted rows, under each number of components that the model can give."""
    components = model._all_components
    components = components[: np.count_nonzero(model.all_variances[: len(components)])]
    count = len(components)
    variances = np.concatenate([model.variances, variances_left(model)]) / model.total_variance

    # In these units, a row's square is its part in the eigenvalues, which sum to 1.
    moved = (model.n / (model.n - 1)) if model.centered else 1.0  # as the mean moves away
    parts = moved * _relative_weights(rows)[:, None] / (model.n - model.ddof)
    scaled = model._scaling(rows) * np.sqrt(parts / model.total_variance)
    scores = scaled @ components.T
    scaled -= scores @ components
    squares = np.square(scores)
    fitted_q = _sums_from(np.column_stack([squares, np.vecdot(scaled, scaled)]))

    kept = variances[:count, None]
    is_kept = np.arange(count)[:, None] < np.arange(count + 1)  # by component and their number
    gaps = np.maximum(kept - _dropped_levels(variances, model.n)[: count + 1], EPSILON * kept)
    pulls = is_kept / gaps
    q = fitted_q / nonzero((1 - squares @ pulls) ** 2 + fitted_q * (squares @ pulls**2))

    # What has become residual leaves the scores, which shrink to z (1 − Q / (λ − μ)).
    whitened = squares / kept.T
    leverages = whitened @ is_kept - 2 * q * (whitened @ pulls) + q**2 * (whitened @ pulls**2)
    t2 = leverages / np.maximum(1 - leverages, EPSILON)
    return t2 * moved / parts, q * moved / parts * model.total_variance * scaling_growth(model)


def _relative_weights(rows: Block) -> Floats:
    weights = rows.observation_weights()
    return weights / np.average(weights, weights=rows.counts)


def _dropped_levels(variances: Floats, n: float) -> Floats:
    """The variance of the directions in which residuals lie, after 0, 1, 2, … components.

    It is tr Σ² / tr Σ of the dropped part, less what sampling adds (Bai and Saranadasa, 1996).
    """
    variances = np.append(variances, 0.0)
    totals = _sums_from(variances)
    dof = np.maximum(n - 1 - np.arange(len(variances)), 1)
    levels: Floats = np.maximum(_sums_from(variances**2) / nonzero(totals) - totals / dof, 0.0)
    return levels


def _sums_from(terms: Floats) -> Floats:
    """The sum of each term and those after it, along the last axis."""
    return np.cumsum(terms[..., ::-1], axis=-1)[..., ::-1]
