"""Where the scree ends, for noise that need not be white: at a gap, or else at its straight part.

Correlated noise, as in spectra, fades with no eigenvalue gap (Onatski, 2010), so a clear gap ends
the count. Without one, the second quarter of the scree is taken for noise and extended to the
first rank, and the variances above it are kept: Cattell's scree test (1966), on a log scale.
Signal that fades steadily looks like such noise, so a steep fall is never taken for noise.
"""

import numpy as np

from closefit.types import Floats, Mask

_SHORT_SCREE = 20  # fewer variances show no line
LAST_VARIANCES = 5  # a gap among so few shows equations between the columns, and not the noise

_CLEAR_GAP = 4.5  # a gap is a drop in log variance so many times the mean of those that follow
_FOLLOWING_DROPS = 4  # any one may be small by chance, so Onatski reads the slope from so many
_LEAST_DROP = 0.05  # added to that mean, since in a flat stretch chance makes the ratio large

_EDGE_POWER = 2 / 3  # the largest variances of noise fall as this power of their rank (Onatski)
# Noise is never put above so many times the mean of the smaller half of the variances. Something is
# therefore kept whenever the larger half holds over 99% of the variance.
_WIDEST_NOISE = 99


def end_of_scree(variances: Floats, most: int) -> int:
    """How many of these positive variances to keep, of the `most` that exceed white noise."""
    if most in (0, len(variances)):
        return most
    is_gap = _gaps(variances)[:most]
    is_long = len(variances) >= _SHORT_SCREE
    if is_long:
        # Smoothed noise ends in a gap too, so a late one counts only if white noise follows it.
        is_gap[len(variances) // 2 : most - 1] = False
        is_gap[len(variances) - LAST_VARIANCES :] = False
    if is_gap.any():
        return int(np.flatnonzero(is_gap)[-1]) + 1
    if is_long:
        return min(_count_above_line(variances), most)
    return most


def has_gap_after(variances: Floats, k: int) -> bool:
    """Whether a clear eigenvalue gap lies between the first k variances and the next."""
    return k > 0 and bool(_gaps(variances[variances > 0])[k - 1])


def _gaps(variances: Floats) -> Mask:
    """For each variance but the last, whether a clear gap follows it."""
    logs = np.log(variances)
    starts = np.arange(1, len(logs))
    ends = np.minimum(starts + _FOLLOWING_DROPS, len(logs) - 1)
    later_drops = (logs[starts] - logs[ends]) / np.maximum(ends - starts, 1)
    is_gap: Mask = -np.diff(logs) > _CLEAR_GAP * (later_drops + _LEAST_DROP)
    return is_gap


def _count_above_line(variances: Floats) -> int:
    """How many variances exceed the straight part, or 0 if none exceeds the edge of the noise."""
    if variances[0] <= _top_of_noise(variances, _EDGE_POWER):
        return 0
    # The components take the first ranks, so the noise starts lower, and a line comes closer.
    return int(np.count_nonzero(variances > _top_of_noise(variances, power=1)))


def _top_of_noise(variances: Floats, power: float) -> float:
    """The largest variance of noise, if its log variances fall as this power of their rank."""
    median = len(variances) // 2
    ranks = np.arange(median // 2, median + 1)
    _, log_top = np.polyfit(ranks**power, np.log(variances[ranks]), 1)
    return float(np.exp(min(log_top, np.log(_WIDEST_NOISE * variances[median:].mean()))))
