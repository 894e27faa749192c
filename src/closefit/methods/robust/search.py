"""The search for the rows that lie together.

As in ROBPCA (Hubert and others, 2005), a search finds half of the rows that lie tightly together.
That half takes in every row that it cannot tell from its own, and is refitted until it settles.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import scipy

from closefit.engine import Request, decompose
from closefit.inference.limits import t2_limit
from closefit.sources import ArraySource
from closefit.types import Array, Floats, Indices, Mask

_TRIALS = 500
_LOST = 0.001
"""The share of good rows that each distance may reject."""


class Fit(NamedTuple):
    """The leading components of some rows, and the variances that they leave."""

    n: int
    mean: Floats
    axes: Floats
    variances: Floats
    left: Floats

    def distances(self, rows: Floats) -> tuple[Floats, Floats]:
        """T² along the components, and the squared distance from them."""
        t2, q = np.empty((2, len(rows)))
        step = 2**18 // rows.shape[1] + 1
        for part in (slice(i, i + step) for i in range(0, len(rows), step)):
            moved = rows[part] - self.mean
            scores = moved @ self.axes.T
            moved -= scores @ self.axes
            t2[part] = scores**2 @ (1 / self.variances)
            q[part] = np.einsum("ij,ij->i", moved, moved)
        return t2, q


def fit_to(rows: Floats, dim: int) -> Fit:
    spectrum = decompose(ArraySource(rows), Request())
    variances, dim = spectrum.singular**2 / max(len(rows) - 1, 1), min(dim, spectrum.rank)
    mean, axes = spectrum.centroid.high, spectrum.vectors[:dim]
    return Fit(len(rows), mean, axes, variances[:dim], variances[dim:])


@dataclass(frozen=True)
class Search:
    """The search for a flat, along which rows may lie anywhere, or else for a bounded cloud."""

    dim: int
    bounded: bool
    floor: float
    """The squared distance that rounding alone can give."""

    def core(self, sample: Floats) -> Indices:
        """About half of the rows: the tightest that concentration reaches from several starts."""
        half = (len(sample) + min(self.dim, len(sample) // 2) + 2) // 2
        rng = np.random.default_rng(0)
        starts = [_outlyingness(sample, rng)]
        if not self.bounded:
            starts += _best_elemental_flats(sample, self.dim, half, rng)
        cores = (self._concentrated(sample, start, half) for start in starts)
        return min(cores, key=itemgetter(0))[1]

    def _concentrated(self, rows: Floats, ranking: Floats, half: int) -> tuple[float, Indices]:
        """C-steps (Rousseeuw and Van Driessen, 1999): fit the nearest half, again and again."""
        core = lowest(ranking, half)
        for _ in range(30):
            fit = fit_to(rows[core], self.dim)
            t2, q = fit.distances(rows)
            noise = max(fit.left.sum() / max(len(fit.left), 1), self.floor)
            last, core = core, lowest(t2 + q / noise if self.bounded else q, half)
            if np.array_equal(last, core):
                break
        return float(fit.left.sum()), core

    def grown(self, rows: Floats, core: Floats, steps: Floats) -> tuple[Mask, Floats]:
        """The rows that a fit to `core` accepts, refitted until they stay the same.

        Also each row's excess. Columns that move in `steps` are fitted with a blur of half a step,
        or else half of the rows could share one value, and make outliers of the others.
        """
        inliers, rng = np.zeros(len(rows), bool), np.random.default_rng(0)
        blur = rng.standard_normal(rows.shape) * (steps / 2) if steps.any() else None
        core = core if blur is None else core + blur[: len(core)]
        for _ in range(30):
            excess = self._excess(rows, fit_to(core, self.dim))
            last, inliers = inliers, excess <= 1
            changes = np.count_nonzero(last != inliers)
            if changes <= len(rows) // 10_000 or inliers.sum() <= self.dim:
                break
            core = rows[inliers] if blur is None else rows[inliers] + blur[inliers]
        return inliers, excess

    def _excess(self, rows: Floats, fit: Fit) -> Floats:
        """Squared distances over the limits for a new row, which are wide while the fit has few."""
        t2, q = fit.distances(rows)
        k, total = len(fit.axes), fit.left.sum()
        limit = 0.0
        if total:
            spare, shape = fit.n - k - 1, 1 / np.square(fit.left / total).sum()  # Box's χ² degrees
            limit = (
                total * (fit.n - 1) / spare * scipy.special.fdtri(shape, shape * spare, 1 - _LOST)
            )
        # The fit is less sure far from its middle, but a far outlier must not profit by that.
        leverage = 1 + (1 + np.minimum(t2, 20 * k)) / fit.n
        excess: Floats = q / (limit * leverage + self.floor * (1 + t2))
        if self.bounded:
            excess = np.maximum(excess, t2 / t2_limit(k, fit.n, _LOST, training=False))
        return excess


def lowest(values: Floats, count: int) -> Indices:
    return np.sort(np.argsort(values, kind="stable")[:count])


def _outlyingness(rows: Floats, rng: np.random.Generator) -> Array:
    """Stahel and Donoho's: the largest robust z-score along lines through pairs of rows."""
    pairs = rng.integers(len(rows), size=(2, _TRIALS))
    along = rows @ (rows[pairs[0]] - rows[pairs[1]]).T
    along = np.abs(along - np.median(along, axis=0))
    spreads = np.median(along, axis=0)
    return (along / np.where(spreads > 0, spreads, np.inf)).max(axis=1)


def _best_elemental_flats(
    rows: Floats, dim: int, half: int, rng: np.random.Generator
) -> list[Floats]:
    """The squared distances from the few best of many flats through dim + 1 rows."""
    # Enough that one is all but sure to miss 40% of outliers, as long as dim is small.
    trials = int(np.clip(20 / 0.6 ** min(dim + 1, 20), 100, 6 * _TRIALS)) if dim < 20 else 20
    best: list[tuple[float, Floats]] = []
    for _ in range(trials):
        corner, *others = rows[rng.choice(len(rows), dim + 1, replace=False)]
        axes = np.linalg.qr(np.reshape(others, (dim, rows.shape[1])).T - corner[:, None])[0]
        moved = rows - corner
        moved -= moved @ axes @ axes.T
        q = np.einsum("ij,ij->i", moved, moved)
        best = sorted([*best, (np.partition(q, half - 1)[:half].sum(), q)], key=itemgetter(0))[:5]
    return [q for _, q in best]
