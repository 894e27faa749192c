"""How many components stand out from noise: the largest-eigenvalue test, one after another.

Each variance is compared with the largest that noise would give, if all that is left were
noise (Kritchman and Nadler, 2008). Scaling makes noise unequal across columns, so for scaled
columns the limit follows the noisiest. It is then parallel analysis, with deflation.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
import scipy

from closefit.errors import ClosefitError
from closefit.types import Floats
from .scree import end_of_scree

if TYPE_CHECKING:
    from .result import PCA

_FEW = 200
_TRACY_WIDOM = 3.5
"""Noise passes this point of the largest eigenvalue's law less than once in a thousand."""


def count_above_noise(
    variances: Floats, components: Floats, dof: float, scaled: bool
) -> tuple[int, Floats]:
    """The count, and the limit that each of the first count + 1 variances was held against."""
    rank = int(np.count_nonzero(variances))
    width = int(np.count_nonzero(components[:rank].any(axis=0)))
    if 2 * rank <= min(dof, width):  # the rest is exactly zero, so there is no noise
        return rank, np.zeros(min(rank + 1, len(variances)))
    width = width if rank >= dof else rank
    remaining = np.cumsum(variances[:rank][::-1])[::-1]
    left, unused = variances @ np.square(components), np.ones(components.shape[1])

    def noisiest() -> float:
        return float((left / np.maximum(unused, 0.05)).max()) if scaled else 0.0

    count, limits = 0, []
    for k in range(rank):
        rows, columns = max(dof - k, 1), width - k
        limit = _largest_from_noise(rows, columns, remaining[k] / columns, noisiest())
        left, unused = left - variances[k] * components[k] ** 2, unused - components[k] ** 2
        if 0 < (spare := (rows - 1) * (columns - 1)) < _FEW and k + 1 < rank:
            # In a tiny table a component inflates its own limit, so judge it by the others too,
            # with ample room for their being small by chance.
            level = remaining[k + 1] / (columns - 1)
            others = _largest_from_noise(rows, columns, level, noisiest())
            limit = min(limit, 2 * others * spare / scipy.special.chdtri(spare, 0.999))
        limits.append(limit)
        if variances[k] > limits[k]:
            count = k + 1
        elif 2 * k >= rank:  # before that, look on: tied components hide the first of them
            break
    count = end_of_scree(variances[:rank], count)
    return count, np.array(limits[: count + 1])


def _largest_from_noise(rows: float, columns: int, level: float, worst: float) -> float:
    """The limit for noise with this mean variance per column, and at worst that in any one."""
    a, b = math.sqrt(rows - 0.5), math.sqrt(columns - 0.5)
    margin = 1 + _TRACY_WIDOM * (1 / a + 1 / b) ** (1 / 3) / (a + b)
    return float((a * math.sqrt(max(worst, level)) + b * math.sqrt(level)) ** 2 * margin / rows)


def most_likely_count(model: "PCA") -> int:
    """The k from 1 to m − 1 with the most evidence (Minka, 2000), from all components."""
    n, m, values = model.n, len(model.columns), model.variances
    if n < m:
        raise ClosefitError(
            '"mle" needs at least as many rows as columns. Give a count or a share.'
        )
    if model.rank < m or m == 1:
        return model.rank
    k = np.arange(1, m)
    noise = np.cumsum(values[::-1])[-2::-1] / (m - k)
    halves = (m - k + 1) / 2
    prior = np.cumsum(scipy.special.gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    likelihood = -n / 2 * (np.cumsum(np.log(values[:-1])) + (m - k) * np.log(noise))
    angles = m * k - k * (k + 1) / 2

    def log_gaps(gaps: np.ndarray) -> float:
        return float(np.log(np.maximum(gaps, np.finfo(float).tiny)).sum())

    # The Hessian has one factor for each pair of a kept component and a later one.
    curvature = (
        np.cumsum([log_gaps(values[i] - values[i + 1 :]) for i in k - 1])
        + np.cumsum([log_gaps(1 / values[i] - 1 / values[:i]) for i in k - 1])
        + (m - k)
        * np.array([log_gaps(1 / v - 1 / values[:i]) for i, v in zip(k, noise, strict=True)])
    )
    evidence = prior + likelihood + (angles + k) / 2 * np.log(2 * np.pi / n) - curvature / 2
    return int(k[np.argmax(evidence)])
