"""How many components stand out from noise: the largest-eigenvalue test, one after another.

Each variance is compared with the largest that noise would give, if all that is left were
noise (Kritchman and Nadler). Scaling makes noise unequal across columns, so for scaled
columns the limit follows the noisiest. It is then parallel analysis, with deflation.
"""

import math

import numpy as np

from closefit.types import Floats

_FEW = 200
_TRACY_WIDOM = 3.5
"""Noise passes this point of the largest eigenvalue's law less than once in a thousand."""


def count_above_noise(
    variances: Floats, components: Floats, dof: float, scaled: bool
) -> tuple[int, Floats]:
    """The count, and the limit that each of the first count + 1 variances was held against."""
    from scipy.special import chdtri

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
            limit = min(limit, 2 * others * spare / chdtri(spare, 0.999))
        limits.append(limit)
        if variances[k] > limits[k]:
            count = k + 1
        elif 2 * k >= rank:  # before that, look on: tied components hide the first of them
            break
    count = _last_step(variances[:rank], count)
    return count, np.array(limits[: count + 1])


def _largest_from_noise(rows: float, columns: int, level: float, worst: float) -> float:
    """The limit for noise with this mean variance per column, and at worst that in any one."""
    a, b = math.sqrt(rows - 0.5), math.sqrt(columns - 0.5)
    margin = 1 + _TRACY_WIDOM * (1 / a + 1 / b) ** (1 / 3) / (a + b)
    return float((a * math.sqrt(max(worst, level)) + b * math.sqrt(level)) ** 2 * margin / rows)


def _last_step(variances: Floats, most: int) -> int:
    """The last of the first `most` variances with a drop after it well beyond the next few.

    Noise that is correlated, as in spectra, passes the test but fades with no such step (Onatski).
    """
    drops = -np.diff(np.log(variances))
    following = [drops[k : k + 5] for k in range(1, most + 1)]
    steps = [
        drops[k] / (later.mean() + 1e-12) if len(later) else np.inf
        for k, later in enumerate(following)
    ]
    clear = np.flatnonzero(np.array(steps) > 3)
    return int(clear[-1] if len(clear) else np.argmax(steps)) + 1 if most else 0
