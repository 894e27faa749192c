"""Finds the rows that belong, when up to nearly half do not. PCA and flats share it.

As in ROBPCA (Hubert and others, 2005), a search finds half of the rows that lie tightly together.
That half takes in every row that it cannot tell from its own, and is refitted until it settles.
"""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import scipy

from closefit.engine import Request, decompose, nonzero, triangle_of
from closefit.errors import ClosefitError, counted, option
from closefit.runtime.blas import serial_blas
from closefit.sources import ArraySource, Source
from closefit.sources.source import Held
from closefit.types import EPSILON, Array, Floats, Indices, Mask
from .limits import t2_limit

_SAMPLE = 1500
_TRIALS = 500
_LOST = 0.001
"""The share of good rows that each distance may reject."""


class _Fit(NamedTuple):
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


def _fit(rows: Floats, dim: int) -> _Fit:
    spectrum = decompose(ArraySource(rows), Request())
    variances, dim = spectrum.singular**2 / max(len(rows) - 1, 1), min(dim, spectrum.rank)
    mean, axes = spectrum.centroid.high, spectrum.vectors[:dim]
    return _Fit(len(rows), mean, axes, variances[:dim], variances[dim:])


@dataclass(frozen=True)
class _Search:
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
        core = _lowest(ranking, half)
        for _ in range(30):
            fit = _fit(rows[core], self.dim)
            t2, q = fit.distances(rows)
            noise = max(fit.left.sum() / max(len(fit.left), 1), self.floor)
            last, core = core, _lowest(t2 + q / noise if self.bounded else q, half)
            if np.array_equal(last, core):
                break
        return float(fit.left.sum()), core

    def grown(self, rows: Floats, core: Floats) -> Mask:
        """The rows that a fit to `core` accepts, refitted until they stay the same."""
        inliers = np.zeros(len(rows), bool)
        for _ in range(30):
            last, inliers = inliers, self._accepted(rows, _fit(core, self.dim))
            changes = np.count_nonzero(last != inliers)
            if changes <= len(rows) // 10_000 or inliers.sum() <= self.dim:
                break
            core = rows[inliers]
        return inliers

    def _accepted(self, rows: Floats, fit: _Fit) -> Mask:
        """The rows within the limits for a new row, which are wide while the fit has few."""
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
        accepted: Mask = q <= limit * leverage + self.floor * (1 + t2)
        if self.bounded:
            accepted &= t2 <= t2_limit(k, fit.n, _LOST, training=False)
        return accepted


def _lowest(values: Floats, count: int) -> Indices:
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


def robust_rows(
    source: Source, dim: int | None, *, bounded: bool, standardised: bool = False
) -> tuple[Source, Mask]:
    """The inliers as a source, in which rows with gaps remain to be counted, and their mask.

    Args:
        source: Rows without weights. They are held in memory.
        dim: The dimension of the flat or of the cloud; None to take as many as the rows allow.
        bounded: Whether a row may also be an outlier by lying far along the flat.
        standardised: Whether to search with each column divided by its robust spread.
    """
    block = source.gather()
    if block.weights is not None:
        raise ClosefitError(f"{option('robust')} does not take weights. Leave out one of the two.")
    complete = block.complete()
    count, width = complete.values.shape
    if dim is None:
        dim = width if count >= 5 * width else min(10, count // 5 + 1, width)
    if count < dim + 3:
        raise ClosefitError(
            f"{counted(count, 'complete row')} cannot show outliers. Give {dim + 3} or more."
        )
    picks = np.sort(np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False))
    middle = np.median(complete.take(picks).floats(), axis=0)
    rows = complete.minus(middle)
    sizes = np.abs(rows[picks])
    spreads = np.where(np.median(sizes, axis=0) > 0, np.median(sizes, axis=0), sizes.mean(axis=0))
    constant = spreads <= 2 * source.schema.epsilon * np.abs(middle) * standardised
    rows[:, constant & (spreads > 0)] = spreads[constant] = 0  # scaling would blow rounding up
    units = nonzero(spreads if standardised else np.full(width, spreads.max()))
    rows /= units
    rounding = np.maximum(
        source.schema.epsilon, 10 * EPSILON
    ) * spreads + source.schema.epsilon * np.abs(middle)
    floor = max(float(2 * (rounding / units).sum()) ** 2, 1e-28)
    if width > count:  # no distance changes within the rows' own span
        rows = triangle_of(rows.T).T
    search = _Search(min(dim, rows.shape[1]), bounded, floor)
    with serial_blas():
        accepted = search.grown(rows, rows[picks][search.core(rows[picks])])

    inliers, weights = np.zeros(len(block), bool), np.ones(len(block))
    inliers[complete.index] = weights[complete.index] = accepted
    return Held(source, replace(block, weights=weights)), inliers


def inliers_among(source: Source, inliers: Mask | None) -> Mask | None:
    """A robust fit's mask, if the source has the rows of that fit."""
    same = inliers is not None and source.count_rows(up_to=len(inliers) + 1) == len(inliers)
    return inliers if same else None
