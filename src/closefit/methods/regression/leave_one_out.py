"""Leaves out each row in turn, with no further decomposition.

Leaving out a row projects one direction q out of the space of rows. In the basis of the
components, the new eigenvalues μ are the roots of Σ qj² / (λj − μ) = 0, and their vectors are
qj / (λj − μ) (Golub, 1973). What the components do not span counts as one more, with λ = 0.
"""

import numpy as np
from scipy.linalg import lapack

from closefit.engine import column_norms
from closefit.types import EPSILON
from .folds import Folds
from .path import HeldOut, Path, running

_PROJECTION = 1e30
"""An update of rank one that is so large projects its direction out, for LAPACK's solver."""
_LEAST_REST = _LEAST_GAP = 1e-6


def without_row(folds: Folds, f: int, path: Path, most: int) -> HeldOut | None:
    """A fold of one row under the components of the others, from the path of all components.

    None where this way would lose digits.
    """
    (row,), centred = folds.members[f], bool(folds.ones.any())
    growth = np.sqrt(1 + centred * folds.weights[f] / folds.training_weights[f])
    x, y = np.split(folds.rows[row] * growth, [len(path.units)])
    if not len(path.amounts):
        return None
    q = x @ path.directions
    spanned = len(q) >= len(folds) - centred  # as it is where rows are fewer than columns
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
    if not roots:
        return None
    differences, values, sums, failed = map(np.array, zip(*roots, strict=True))
    # The vectors of roots that nearly tie are not orthogonal, as with balanced indicators.
    if failed.any() or (values[1:] > (1 - _LEAST_GAP) * values[:-1]).any():
        return None
    vectors, values = (values[:, None] / (differences * sums))[:most], values[:most]
    lengths = vectors**2 @ shares  # one over the squared score, in units of the largest variance
    predictions = vectors @ along / (values * lengths)[:, None]
    return HeldOut(
        growth * (y - running(predictions[None])),
        growth**2 * running(1 / (lengths * values**2)[None]),
        growth**2 * (x @ x - running(singular[-1] ** 2 / lengths[None])),
    )
