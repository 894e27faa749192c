"""How large a normal row's distances from a model can be."""

import numpy as np
import scipy

from closefit.types import Floats


def t2_limit(k: int, n: float, alpha: float, *, training: bool) -> float:
    """Hotelling's T² on k components exceeds this with probability alpha."""
    if not k or n <= k + training:
        return np.inf
    if training:
        return float((n - 1) ** 2 / n * scipy.special.betaincinv(k / 2, (n - k - 1) / 2, 1 - alpha))
    return float(k * (n * n - 1) / (n * (n - k)) * scipy.special.fdtri(k, n - k, 1 - alpha))


def q_limit(variances: Floats, alpha: float) -> float:
    """The same for the squared residual, whose components have these variances."""
    if not variances.any():
        return 0.0
    unit = variances.max()
    first, second, third = (np.sum((variances / unit) ** power) for power in (1, 2, 3))
    h = 1 - 2 * first * third / (3 * second**2)
    if h < 0.1 or second**3 < 2 * third**2:
        # Pearson's three-moment fit, where a few variances dominate and a power cannot cope.
        dof = second**3 / third**2
        return float(unit * (first + third / second * (scipy.special.chdtri(dof, alpha) - dof)))
    # Jackson and Mudholkar: the h-th power is close to normal.
    spread = h * np.sqrt(2 * second) / first
    return float(
        unit
        * first
        * (1 + scipy.special.ndtri(1 - alpha) * spread + second * h * (h - 1) / first**2) ** (1 / h)
    )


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
        return float(unit * q.mean() * dof * dof / n * scipy.special.chdtri(shape, alpha) / shape)
    return scaled_chi_square_limit(unit * q.mean() * dof * (n + 1) / n, shape, dof - k + 1, alpha)


def scaled_chi_square(distances: Floats) -> tuple[float, float]:
    """The mean and the degrees of freedom of squared distances (Box, 1954), less any wild ones."""
    roots = np.cbrt(distances.clip(min=0))  # which are close to normal
    middle, upper, top = np.quantile(roots, [0.5, 0.75, 0.95], method="lower")
    kept = roots[roots <= max(middle + 12 * (upper - middle), 1.5 * top)] ** 3
    mean = float(kept.mean())
    return mean, float(2 / max(np.var(kept / (mean or 1.0)), 1e-4))


def scaled_chi_square_limit(mean: float, dof: float, n: float, alpha: float) -> float:
    """What such a distance exceeds with probability alpha, where n rows gave its law."""
    if not mean:
        return 0.0
    spare = max(n - 1, 2)
    tail = scipy.special.ndtr(-scipy.special.stdtrit(spare, 1 - alpha))
    return float(mean * scipy.special.fdtri(dof, dof * spare, 1 - max(tail, 1e-15)))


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
