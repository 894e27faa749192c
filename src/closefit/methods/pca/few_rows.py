"""The law of Q where the rows are few for the columns."""

import numpy as np

from closefit.inference.limits import QuadraticForm
from closefit.types import Floats


def q_limit_of_few_rows(
    variances: Floats, k: int, n: int, alpha: float, *, training: bool
) -> float:
    """Q's limit where the rows are too few for the small variances to be taken at their word.

    It is fitted to the Q of rows left out in turn. The rows are not needed: given all variances,
    a normal row's scores point in a random direction, so such rows can be drawn.
    """
    variances = variances[variances > 0]
    if len(variances) <= k:
        return 0.0
    unit, dof = variances[k], max(n - 1, len(variances))
    # Far above the rest, a component is as good as certain, and its size would only cost digits.
    capped = np.minimum(variances / unit, 1e4 * (1 + 1 / np.arange(1, len(variances) + 1)))
    sizes, counts = _grouped(capped * (1 - 1e-9) ** np.arange(len(capped)), k)  # with no ties
    draws = int(np.clip(1e6 / (k * len(sizes) + 1), 100, 2000))
    rng = np.random.default_rng(0)
    shares = rng.gamma(np.append(counts, dof - len(variances)) / 2, size=(draws, len(sizes) + 1))
    squares = (shares / shares.sum(axis=1, keepdims=True))[:, :-1] * sizes
    q = squares[:, k:].sum(axis=1)
    if not training:
        q = squares.sum(axis=1) - _held_after_leaving(sizes, squares, k)
    shape = 2 * q.mean() ** 2 / max(q.var(), 1e-12 * q.mean() ** 2)  # Box's χ² degrees
    if training:
        return QuadraticForm(unit * q.mean() * dof * dof / n, shape).limit(alpha)
    return QuadraticForm(unit * q.mean() * dof * (n + 1) / n, shape).limit_from(dof - k + 1, alpha)


def _grouped(variances: Floats, k: int) -> tuple[Floats, Floats]:
    """The variances, with the later ones as the means of ever larger groups, and their counts."""
    later = np.geomspace(1, len(variances) - k + 1, 80).round().astype(int) - 1
    edges = np.append(np.arange(k), k + np.unique(later))
    return np.add.reduceat(variances, edges[:-1]) / np.diff(edges), np.diff(edges) * 1.0


def _held_after_leaving(sizes: Floats, squares: Floats, k: int) -> Floats:
    """How much of each row lies along the first k components of the other rows.

    Those are the eigenvectors of diag(sizes) − zzᵀ, from its secular equation (Golub, 1973).
    """
    steps, gaps = sizes[:k] - sizes[1 : k + 1], sizes - sizes[:k, None]
    low, high = np.zeros((len(squares), k)), np.ones((len(squares), k))
    for _ in range(45):  # each root lies between two sizes, and the sum rises with it
        middle = (low + high) / 2
        inverses = 1 / (gaps + (middle * steps)[:, :, None])
        above = (inverses @ squares[:, :, None])[:, :, 0] > 1
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    held: Floats = (1 / (np.square(inverses) @ squares[:, :, None])).sum(axis=(1, 2))
    return held
