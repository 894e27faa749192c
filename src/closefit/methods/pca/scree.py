"""Where the scree ends, for noise that is not white: at a step, or else at its elbow.

Correlated noise, as in spectra, fades with no step (Onatski, 2010). Each candidate gets a weight
that is smooth in the variances, so that one row more or less moves the count by one at most.
"""

import numpy as np
import scipy

from closefit.types import Floats

_SHORT = 20
"""So few variances are too few to show a slope."""
_DOUBTFUL, _CLEAR = 3.0, 5.0
"""A step is so many times the drops after it."""
_LEAST_DROP = 0.1
"""Added to those, since in a flat stretch chance alone makes a drop several times the next."""


def end_of_scree(variances: Floats, most: int) -> int:
    """How many of these positive variances to keep, of the `most` that exceed white noise."""
    if not most:
        return 0
    plain = _steps(variances)[:most]
    if len(variances) < _SHORT:
        clear = np.flatnonzero(plain > _DOUBTFUL)
        return int(clear[-1]) + 1 if len(clear) else most
    if 4 * most <= len(variances) and plain[-1] > _DOUBTFUL:  # and white noise follows
        return most
    count = _elbow(variances, most)
    beliefs = np.interp(_steps(variances, _LEAST_DROP)[:most], [_DOUBTFUL, _CLEAR], [0, 1])
    beliefs[len(variances) // 2 : most - 1] = 0  # smoothing, too, ends in a step
    for k, belief in enumerate(beliefs, 1):
        count += belief * (k - count)
    return round(count)


def has_step_after(variances: Floats, k: int) -> bool:
    return k > 0 and bool(_steps(variances[variances > 0], _LEAST_DROP)[k - 1] > _CLEAR)


def _steps(variances: Floats, least: float = 1e-12) -> Floats:
    """The drop after each log variance, over the mean of the next eight."""
    logs, last = np.log(variances), len(variances) - 1
    after = np.arange(1, last + 1)
    ends = np.minimum(after + 8, last)
    slopes = (logs[after] - logs[ends]) / np.maximum(ends - after, 1)
    steps = np.append(-np.diff(logs) / (slopes + least), np.inf)
    if len(variances) >= _SHORT:
        steps[-4:] = 0.0  # a few tiny variances are equations between columns, and not the noise
    return steps


def _elbow(variances: Floats, most: int) -> float:
    """Where the scree stops falling twice as fast as in its second quarter; 0 if it never does."""
    logs, quarter = np.log(variances), min(len(variances) / 4, 20)
    ranks = np.arange(len(logs))
    nearness = np.maximum(1 - np.abs(ranks / quarter - 1.5), 0)
    slope = -np.polyfit(ranks, logs, 1, w=np.sqrt(nearness))[0]
    counts = np.arange(min(most, int(2 * quarter)) + 1)
    gains = logs[0] - logs[counts] - 2 * slope * counts
    steep = np.interp(gains.max(), [0.25, 0.5], [0, 1])
    return float(steep * scipy.special.softmax(gains / 0.4) @ counts)
