"""Where the scree ends, for noise that is not white: at an eigenvalue gap, or else at its elbow.

Correlated noise, as in spectra, fades with no gap (Onatski, 2010). Each candidate gets a weight
that is smooth in the variances, so that one row more or less moves the count by one at most.

The *size* of a gap is the drop in log variance, over the mean of the drops that follow it.
"""

import numpy as np
import scipy

from closefit.types import Floats

_SHORT_SCREE = 20  # fewer variances show no slope, and so have no elbow

_FOLLOWING_DROPS = 8  # a gap is compared with so many, since any one may be small by chance
_DOUBTFUL_GAP = 3.0  # belief in a gap rises from none at this size to full at the next
_CLEAR_GAP = 5.0
_LEAST_DROP = 0.1  # added to later drops, since in a flat stretch chance makes their ratios large
_TIED_DROP = 1e-12  # added instead where any gap counts, so that ties do not divide by zero
_LAST_VARIANCES = 4  # a gap before so few shows equations between the columns, and not the noise
_WHITE_TAIL = 4  # noise is white if only one variance in so many exceeds it, and a gap follows

_LONGEST_QUARTER = 20  # a long scree flattens further on, so its slope is read no later than this
_SECOND_QUARTER = 1.5  # the middle of the second quarter, in quarters
_ELBOW_STEEPNESS = 2  # before the elbow, it falls so many times as fast as in its second quarter
_DOUBTFUL_ELBOW = 0.25  # belief rises from none at this depth, in log variance, to full at the next
_CLEAR_ELBOW = 0.5
_ELBOW_BLUR = 0.4  # counts this close to the greatest depth are averaged, so none wins by chance


def end_of_scree(variances: Floats, most: int) -> int:
    """How many of these positive variances to keep, of the `most` that exceed white noise."""
    if not most:
        return 0
    is_gap = _gap_sizes(variances, _TIED_DROP)[:most] > _DOUBTFUL_GAP
    if len(variances) < _SHORT_SCREE:
        if is_gap.any():
            return int(np.flatnonzero(is_gap)[-1]) + 1
        return most
    if _WHITE_TAIL * most <= len(variances) and is_gap[-1]:
        return most

    sizes = _gap_sizes(variances, _LEAST_DROP)[:most]
    beliefs = np.interp(sizes, [_DOUBTFUL_GAP, _CLEAR_GAP], [0, 1])
    beliefs[len(variances) // 2 : most - 1] = 0  # smoothed noise ends in a gap too, but a late one
    count = _elbow(variances, most)
    for k, belief in enumerate(beliefs, 1):
        count += belief * (k - count)
    return round(count)


def has_gap_after(variances: Floats, k: int) -> bool:
    """Whether a clear eigenvalue gap follows the first k variances."""
    return k > 0 and bool(_gap_sizes(variances[variances > 0], _LEAST_DROP)[k - 1] > _CLEAR_GAP)


def _gap_sizes(variances: Floats, least_drop: float) -> Floats:
    """The size of the gap after each variance."""
    logs = np.log(variances)
    starts = np.arange(1, len(logs))
    ends = np.minimum(starts + _FOLLOWING_DROPS, len(logs) - 1)
    later_drops = (logs[starts] - logs[ends]) / np.maximum(ends - starts, 1)
    sizes = np.append(-np.diff(logs) / (later_drops + least_drop), np.inf)
    if len(variances) >= _SHORT_SCREE:
        sizes[-_LAST_VARIANCES:] = 0.0
    return sizes


def _elbow(variances: Floats, most: int) -> float:
    """The count at which the scree stops falling steeply, or 0 if it never does fall so."""
    logs = np.log(variances)
    ranks = np.arange(len(logs))
    quarter = min(len(logs) / 4, _LONGEST_QUARTER)
    # The weights are a triangle about the middle of the second quarter.
    weights = np.maximum(1 - np.abs(ranks / quarter - _SECOND_QUARTER), 0)
    slope = -np.polyfit(ranks, logs, 1, w=np.sqrt(weights))[0]

    counts = np.arange(min(most, int(2 * quarter)) + 1)
    depths = logs[0] - logs[counts] - _ELBOW_STEEPNESS * slope * counts
    belief = np.interp(depths.max(), [_DOUBTFUL_ELBOW, _CLEAR_ELBOW], [0, 1])
    return float(belief * scipy.special.softmax(depths / _ELBOW_BLUR) @ counts)
