"""The law of Q in normal rows that are too few for small variances to be taken at their word.

It is fitted to the Q of rows left out in turn. The rows are not needed: given all variances, a
normal row's scores point in a random direction, so such rows can be simulated.
"""

from functools import partial

import numpy as np

from closefit.inference.limits import Law, QuadraticForm
from closefit.types import Floats, Indices

_LARGEST_RATIO = 1e4  # a component so far above the dropped ones is certain; more only costs digits
_TIE_BREAK = 1e-9  # each variance loses this share more than the last, so that a root lies between
_GROUPS = 80  # sets speed: the dropped variances are simulated in groups of similar size
_SIMULATED_VALUES = 1e6  # trades time for precision: the mean of Q is good to √(2 / draws)
_LEAST_DRAWS = 100
_MOST_DRAWS = 2000
_ROOT_HALVINGS = 45  # leaves a root within 3e-14 of its bracket, which float64 can tell


def q_law_of_few_rows(variances: Floats, k: int, n: int, *, training: bool) -> Law:
    """The limits of Q under k components of n rows, from all their variances."""
    variances = variances[variances > 0]
    if len(variances) <= k:
        return QuadraticForm(0.0, 1.0).limit
    unit = variances[k]
    dof = max(n - 1, len(variances))
    positions = np.arange(len(variances))
    caps = _LARGEST_RATIO * (1 + 1 / (positions + 1))  # which fall, so that they make no ties
    separated = np.minimum(variances / unit, caps) * (1 - _TIE_BREAK) ** positions
    sizes, counts = _grouped(separated, k)
    squares = _squared_scores(sizes, counts, k, unseen=dof - len(variances))

    if training:
        q = squares[:, k:].sum(axis=1)
        return QuadraticForm.observed(q * unit * dof * dof / n).limit
    q = squares.sum(axis=1) - _held_after_leaving(sizes, squares, k)
    law = QuadraticForm.observed(q * unit * dof * (n + 1) / n)
    return partial(law.limit_from, dof - k + 1)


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
