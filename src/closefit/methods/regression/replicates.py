"""Which rows measure the same sample, as far as their labels or their responses show."""

import re
from collections.abc import Hashable, Iterable

import numpy as np
import scipy

from closefit.engine import column_norms, nonzero
from closefit.sources.sampling import evenly_spaced
from closefit.types import Floats, Indices

FEWEST = 5
"""A response of fewer whole numbers is a class."""
_FEWEST_BY_LABEL_ALONE = 10
_SUFFIX = re.compile(r"[-_. ](rep|scan|r)?\w{1,2}$|(?<=\d)[a-zA-Z]$", re.IGNORECASE)


def numbered(keys: Iterable[Hashable]) -> Indices:
    """Equal keys get one number, in the order of their first appearance. None is equal to none."""
    seen: dict[Hashable, int] = {}
    numbers = (seen.setdefault(object() if key is None else key, len(seen)) for key in keys)
    return np.fromiter(numbers, np.intp)


def is_continuous(y: Floats) -> bool:
    return any(len(np.unique(column)) >= (3 if (column % 1).any() else FEWEST) for column in y.T)


def label_strength(groups: Indices, y: Floats) -> int:
    """2 if a label's groups share their response, 1 if they may be samples all the same, or 0."""
    sizes = np.bincount(groups)
    if not 2 < len(sizes) < len(groups) or sizes.max() > len(groups) / 2:
        return 0
    if not is_continuous(y) and len(sizes) <= len(np.unique(y, axis=0)):
        return 0  # the label is the class that y encodes
    means = np.array([np.bincount(groups, column) / sizes for column in y.T]).T
    shared = sizes[groups] > 1  # and by medians, which a slip in one scan's value leaves alone
    within = np.median(np.abs(y - means[groups])[shared], axis=0)
    if (within <= 0.2 * np.quantile(np.abs(y - np.median(y, axis=0)), 0.6, axis=0)).all():
        return 2
    return int(len(sizes) >= _FEWEST_BY_LABEL_ALONE and sizes.max() <= len(groups) / 4)


def common_responses(y: Floats) -> Floats:
    """The rows of y that are far too frequent to be one sample's, such as the 0 of every blank."""
    values, counts = _distinct(y)[::2]
    common: Floats = values[(counts > len(y) / 3) | (counts > max(10 * np.median(counts), 12))]
    return common


def responses_repeat(x: Floats, y: Floats) -> bool:
    """Whether rows with equal responses are replicates, and not equal by chance."""
    values, which, counts = _distinct(y)
    if len(values) == len(y) or not is_continuous(y):
        return False
    if counts.mean() > 10 and all((np.diff(np.unique(column)) == 1).all() for column in y.T):
        return False  # as the codes of classes are
    chance = np.prod([_occupancy(column) for column in y.T])
    return bool(1 - len(values) / len(y) > chance) or _resemble(x, which, counts)


def _resemble(x: Floats, which: Indices, counts: Indices) -> bool:
    """Whether a row's nearest neighbour has its own response more often than one of the next."""
    x = x[:, evenly_spaced(x.shape[1], 32)] - x[0, evenly_spaced(x.shape[1], 32)]
    scores, sizes, _ = np.linalg.svd(x / nonzero(column_norms(x)), full_matrices=False)
    scores = scores[:, :8] * (sizes[:8] > 1e-9 * sizes[0])
    rows = (tied := np.flatnonzero(counts[which] > 1))[evenly_spaced(len(tied), 200)]
    distances = np.vecdot(scores, scores) - 2 * scores[rows] @ scores.T
    distances[np.arange(len(rows)), rows] = np.inf
    steps = np.abs(which[distances.argmin(axis=1)] - which[rows])
    equal, near = np.count_nonzero(steps == 0), np.count_nonzero(steps <= 2)
    offered = np.convolve(counts, np.ones(5), "same")[which[rows]] - 1
    chance = np.mean((counts[which[rows]] - 1) / offered)
    # Neighbours come in pairs, so half of them are independent.
    surprise = scipy.special.betainc(equal / 2, (near - equal) / 2 + 1, chance) if equal else 1
    return bool(equal > 1.5 * chance * near and surprise < 0.003)


def stem(label: object) -> object:
    """S01 for S01_a, S01-2 or S01b."""
    return _SUFFIX.sub("", label) if isinstance(label, str) else label


def near_duplicates(x: Floats) -> Indices | None:
    """The groups of rows that are far closer to each other than to any others, if most rows are."""
    if x.shape[1] < _FEWEST_BY_LABEL_ALONE or len(x) < 9:  # with few columns, that is a design
        return None
    x = x[:, evenly_spaced(x.shape[1], 16)]
    x = (x - x[0]) / nonzero(np.ptp(x, axis=0))
    nearest = np.sort(scipy.spatial.distance.cdist(x[evenly_spaced(len(x), 24)], x))[
        :, 1 : min(len(x) // 3 + 1, 14)
    ]
    jumps = nearest[:, 1:] / np.maximum(nearest[:, :-1], 1e-9)
    if np.median(jumps.max(axis=1)) < 4:
        return None
    rows, at = np.arange(len(nearest)), jumps.argmax(axis=1)
    reach = np.sqrt(np.median(nearest[rows, at]) * np.median(nearest[rows, at + 1])) + 1e-9
    pairs = scipy.spatial.KDTree(x).query_pairs(reach, output_type="ndarray")
    links = scipy.sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(len(x), len(x)))
    groups = numbered(scipy.sparse.csgraph.connected_components(links)[1].tolist())
    return groups if np.bincount(groups).max() <= len(x) / 3 else None


def _distinct(y: Floats) -> tuple[Floats, Indices, Indices]:
    several = y.shape[1] > 1
    found = np.unique(y, return_inverse=True, return_counts=True, axis=0 if several else None)
    return found[0].reshape(-1, y.shape[1]), found[1].ravel(), found[2]


def _occupancy(column: Floats) -> float:
    """The share of the values that can be written down, near the data, that do occur."""
    gaps = np.diff(np.unique(column))
    for decimals in range(7):
        steps = gaps * 10.0**decimals
        whole = np.round(steps)
        if (
            len(gaps)
            and (np.abs(steps - whole) < 0.01).all()
            and 0 < whole.min() <= whole.max() < 1e15
        ):
            return float(np.mean(np.gcd.reduce(whole.astype(np.int64)) / whole))
    return float(not len(gaps))
