"""Leaves out each row in turn, with no further decomposition.

Leaving out a row projects one direction q out of the space of rows. In the basis of the
components, the new eigenvalues μ are the roots of Σ qj² / (λj − μ) = 0, and their vectors are
qj / (λj − μ) (Golub, 1973). What the components do not span counts as one more, with λ = 0.
"""

import numpy as np
from scipy.linalg import lapack

from closefit.engine import Factor, column_norms
from closefit.types import EPSILON, Floats
from .path import Path, Recipe

_PROJECTION = 1e30
"""An update of rank one that is so large projects its direction out, for LAPACK's solver."""
_LEAST_REST = _LEAST_GAP = 1e-6


def held_out_squares(
    row: Factor, whole: Factor, path: Path, recipe: Recipe, most: int
) -> Floats | None:
    """(most + 1, q) A row's weighted squared errors with 0, 1, 2, … components of the others.

    `path` has all components. None where this way would lose digits.
    """
    centred, weight = recipe.request.centred, row.centroid.weight
    offset = whole.centroid.step_to(row.centroid) if centred else row.centroid.high
    growth = 1 / np.sqrt(1 - centred * weight / whole.centroid.weight)
    x, y = np.split(offset * np.sqrt(weight) * growth, [recipe.width])
    q = x @ path.directions
    spanned = len(q) >= whole.centroid.rows - centred  # as it is where rows are fewer than columns
    rest = 0.0 if spanned else 1 - q @ q
    if (1 - np.square(q).max() if spanned else rest) < _LEAST_REST:
        return None

    # In ascending order, and with no tie and no zero share, as the solver needs them.
    singular = 1 / column_norms(path.directions)[::-1]
    nudges = (1 + 4 * EPSILON) ** np.arange(len(q))
    poles = np.append(0.0, np.maximum.accumulate(singular / singular[-1]) * nudges)
    shares = np.maximum(np.append(rest, q[::-1] ** 2), 1e-40)
    along = np.vstack([(y - q @ path.amounts) * (not spanned), (q[:, None] * path.amounts)[::-1]])
    direction = np.sqrt(shares)
    roots = [
        lapack.dlasd4(len(q) - 1 - j, poles, direction, _PROJECTION)
        for j in range(min(most + 1, len(q) - spanned))
    ]
    differences, values, sums, failed = map(np.array, zip(*roots, strict=True))
    # The vectors of roots that nearly tie are not orthogonal, as with balanced indicators.
    if failed.any() or (values[1:] > (1 - _LEAST_GAP) * values[:-1]).any():
        return None
    vectors = values[:, None] / (differences * sums)
    predictions = vectors @ along / (values * (vectors**2 @ shares))[:, None]
    errors = y - np.vstack([0 * y, np.cumsum(predictions[:most], axis=0)])
    squares: Floats = np.square(growth * errors)
    return squares
