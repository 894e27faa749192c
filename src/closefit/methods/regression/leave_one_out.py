"""Leave-one-out validation of principal component regression, with no further decomposition.

Leaving out a row projects one direction q out of the space of rows. In the basis of the
components, the new eigenvalues μ are the roots of the secular equation Σ qj² / (λj − μ) = 0, and
their vectors are qj / (λj − μ) (Golub, 1973). What the components do not span counts as one more
component, with λ = 0.
"""

import numpy as np
from scipy.linalg import lapack

from closefit.engine import column_norms, degrees_of_freedom
from closefit.types import EPSILON, Floats
from .folds import Folds
from .path import HeldOut, Path, running_sums

# LAPACK solves 1/ρ + Σ qj² / (λj − μ) = 0, and takes no qj of 0 and no tied poles.
_PROJECTION = 1e30  # this ρ puts the first term below any rounding
_LEAST_SHARE = 1e-40  # a qj of 1e-20 in a unit vector is less than its rounding
_TIE_BREAK = 1 + 4 * EPSILON  # survives rounding, and changes no digit that counts

_LEAST_REST = 1e-6  # 1 − leverage is a difference, which at this size has ten digits left
_LEAST_GAP = 1e-6  # a vector with this relative eigenvalue gap has ten digits left


def without_row(folds: Folds, fold: int, path: Path, most: int) -> HeldOut | None:
    """A fold of one row under up to `most` components of the others.

    `path` has all components of all rows. The answer is None where this way would lose digits.
    """
    if not path.k:
        return None
    (row,) = folds.members[fold]
    growth = 1.0
    if folds.centred:  # the mean moves away from the row that leaves
        growth = np.sqrt(1 + folds.weights[fold] / folds.training_weights[fold])
    x, y = np.split(folds.rows[row] * growth, [len(path.units)])
    q = x @ path.directions

    # Where rows are fewer than columns, the components span them all and leave no residual.
    if path.k >= degrees_of_freedom(len(folds), folds.centred):
        rest = 0.0
        residual = np.zeros(len(y))
        remaining = path.k - 1
        margin = 1 - np.square(q).max()
    else:
        rest = 1 - q @ q
        residual = y - q @ path.amounts
        remaining = path.k
        margin = rest
    if margin < _LEAST_REST or not remaining:
        return None

    # From here on, components are in ascending order, after the one with λ = 0.
    singular = 1 / column_norms(path.directions)[::-1]
    shares = np.maximum(np.append(rest, q[::-1] ** 2), _LEAST_SHARE)
    y_parts = np.vstack([residual, (q[:, None] * path.amounts)[::-1]])
    solved = _largest_roots(singular / singular[-1], shares, min(most + 1, remaining))
    if solved is None:
        return None

    values, vectors = (part[:most] for part in solved)
    lengths = vectors**2 @ shares  # one over the squared score, in units of the largest variance
    predictions = vectors @ y_parts / (values * lengths)[:, None]
    return HeldOut(
        errors=growth * (y - running_sums(predictions[None])),
        leverages=growth**2 * running_sums(1 / (lengths * values**2)[None]),
        distances=growth**2 * (x @ x - running_sums(singular[-1] ** 2 / lengths[None])),
    )


def _largest_roots(singular: Floats, shares: Floats, count: int) -> tuple[Floats, Floats] | None:
    """The largest √μ that solve the secular equation, and √μ / (λj − μ) for each.

    `singular` (k,) has the √λj, ascending to 1, and `shares` (k + 1,) the qj², from that of λ = 0.
    None if two roots nearly tie, as with balanced indicators: their vectors are not orthogonal.
    """
    k = len(singular)
    poles = np.append(0.0, np.maximum.accumulate(singular) * _TIE_BREAK ** np.arange(k))
    direction = np.sqrt(shares)
    roots = [lapack.dlasd4(k - 1 - j, poles, direction, _PROJECTION) for j in range(count)]
    differences, values, sums, failed = map(np.array, zip(*roots, strict=True))
    if failed.any() or (values[1:] > (1 - _LEAST_GAP) * values[:-1]).any():
        return None
    return values, values[:, None] / (differences * sums)
