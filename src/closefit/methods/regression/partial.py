"""The path of partial least squares (Wold, Martens and Wold, 1983), for many folds at once.

The predictors are never deflated or squared. Each step multiplies them by one vector for each
fold, and keeps weights and scores orthogonal explicitly, as Björck and Indahl (2017) advise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from closefit.engine import ROUNDING, Factor, column_norms, nonzero
from closefit.sources import even_slices
from closefit.types import Floats, Mask
from .folds import Folds
from .path import HeldOut, Path, Recipe

_BATCH_VALUES = 2**22  # in the folds that are fitted together, which bounds the memory
_FEW_FOLDS = 20  # so few are one batch, which the fit of all rows can join at next to no cost
_MOST_SHRINKAGE = 100  # once updates have cancelled two digits, covariances are measured again


class _TrainingSets(NamedTuple):
    """s subsets of the same r rows, each of which gets a path."""

    rows: Floats  # (r, m + q) as in `Folds`
    ones: Floats  # (r,) the intercept's column
    kept: Mask  # (s, r) which rows each set has
    norms: Floats  # (s, m + q) the norms of each set's columns, about its mean
    weights: Floats  # (s,) the sum of each set's weights


@dataclass(frozen=True)
class PartialLeastSquares(Recipe):
    """Each component has the most covariance with what the earlier ones leave of y."""

    method = "pls"
    first_try = 30

    def path(self, whole: Factor) -> Path:
        rows = whole.root_for(self.request.centred)
        one_set = _TrainingSets(
            rows=rows,
            ones=np.zeros(len(rows)),
            kept=np.ones((1, len(rows)), bool),
            norms=column_norms(rows)[None],
            weights=np.array([whole.centroid.weight]),
        )
        (path,) = self._paths(whole, one_set)
        return path

    def cross_validate(self, whole: Factor, folds: Folds, most: int) -> tuple[Path, HeldOut]:
        if len(folds.rows) < self.width or len(folds) > _FEW_FOLDS:
            return super().cross_validate(whole, folds, most)
        sets = _TrainingSets(  # of which the last leaves no row out
            rows=folds.rows,
            ones=folds.ones,
            kept=folds.fold != np.arange(len(folds) + 1)[:, None],
            norms=np.vstack([folds.norms, column_norms(folds.rows)]),
            weights=np.append(folds.training_weights, whole.centroid.weight),
        )
        *fold_paths, path = self._paths(whole, sets)
        parts = (own.held_out(folds.held_out(fold)) for fold, own in enumerate(fold_paths))
        return path, HeldOut.stacked(parts, min(path.k, most) + 1)

    def _held_out_by_fold(self, folds: Folds) -> Iterator[HeldOut]:
        # A component has a score for each row, and a weight, direction and loading for each column.
        values_per_fold = (self.request.leading or 1) * (len(folds.rows) + 3 * self.width)
        for batch in even_slices(len(folds), _BATCH_VALUES // values_per_fold + 2):
            numbers = np.arange(len(folds))[batch]
            sets = _TrainingSets(
                rows=folds.rows,
                ones=folds.ones,
                kept=folds.fold != numbers[:, None],
                norms=folds.norms[batch],
                weights=folds.training_weights[batch],
            )
            for fold, path in zip(numbers.tolist(), self._paths(folds.whole, sets), strict=True):
                yield path.held_out(folds.held_out(fold))

    def _paths(self, whole: Factor, sets: _TrainingSets) -> Iterator[Path]:
        norms = np.where(self.constant(whole), 0.0, sets.norms[:, : self.width])
        units = np.array(list(map(self.units, norms, sets.weights)))
        scales = np.where(norms > 0, 1 / units, 0.0)
        noise = self._storage_noise(whole) + (self.epsilon + ROUNDING) * norms
        count = min(self.request.leading or self.width, self.width)
        directions, amounts, loadings, weights = _components(
            sets, count, scales=scales, norms=norms * scales, noise=noise * scales
        )
        return map(Path, directions.mT, amounts, loadings.mT, units, weights.mT)


def _components(
    sets: _TrainingSets, count: int, *, scales: Floats, norms: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The directions, amounts, loadings and weights, indexed by set and then by component.

    `scales` (s, m) multiply each set's predictors, which then have these `norms`, and rounding
    errors of norm `noise`. A set that has fewer than `count` components gets zeros.
    """
    size, width = scales.shape
    x, y = sets.rows[:, :width], sets.rows[:, width:]
    kept = sets.kept[:, None]
    scales = scales[:, None]

    weights, directions, loadings = np.zeros((3, size, count, width))
    amounts = np.zeros((size, count, y.shape[1]))
    # The intercept is the first score, so that keeping scores orthogonal also centres them.
    scores = np.zeros((size, count + 1, len(x)))
    scores[:, 0] = sets.kept * sets.ones / np.sqrt(sets.weights)[:, None]
    residuals, _ = _orthogonalise(kept * y.T, scores[:, :1])

    negligible = ROUNDING * norms[:, None] * _norms(residuals)
    covariances = np.zeros((size, 1, width))
    as_measured = np.full(size, np.inf)
    for j in range(count):
        # 1. The covariances of the predictors with what is left of y.
        if (_MOST_SHRINKAGE * _largest(covariances) < as_measured).any():
            covariances = _times(residuals, x) * scales
            as_measured = _largest(covariances)
        covariances *= (np.abs(covariances) > negligible).any(axis=(1, 2), keepdims=True)
        if not covariances.any():
            break

        # 2. The weight vector, along which they are greatest.
        weight, _ = _orthogonalise(_strongest_direction(covariances), weights[:, :j])
        weight /= nonzero(_norms(weight))

        # 3. Its score, made orthonormal to the earlier ones, and the direction that gives that.
        direction = weight * scales
        score, overlaps = _orthogonalise(_times(direction, x.T) * kept, scores[:, : j + 1])
        length = _norms(score)
        is_real = length > np.abs(weight) @ noise[:, :, None]
        to_unit_length = np.where(is_real, 1 / nonzero(length), 0.0)
        score *= to_unit_length
        direction = (direction - overlaps[:, :, 1:] @ directions[:, :j]) * to_unit_length

        # 4. The regressions of y and of the predictors on the score.
        amount = residuals @ score.mT
        loading = _times(score, x) * scales
        residuals -= amount * score
        covariances -= amount * loading

        scores[:, j + 1] = score[:, 0]
        weights[:, j] = weight[:, 0]
        directions[:, j] = direction[:, 0]
        loadings[:, j] = loading[:, 0]
        amounts[:, j] = amount[:, :, 0]
    return directions, amounts, loadings, weights


def _times(stack: Floats, matrix: Floats) -> Floats:
    """`stack @ matrix` as one product, which reads the matrix once."""
    vectors = stack.reshape(-1, len(matrix))
    product = np.ascontiguousarray((matrix.T @ vectors.T).T)
    return product.reshape(*stack.shape[:2], -1)


def _norms(stack: Floats) -> Floats:
    """The norms along the last axis, which is kept."""
    return column_norms(stack.reshape(-1, stack.shape[2]).T).reshape(*stack.shape[:2], 1)


def _largest(stack: Floats) -> Floats:
    """(s,) The largest magnitude in each matrix."""
    largest: Floats = np.abs(stack).max(axis=(1, 2))
    return largest


def _orthogonalise(vectors: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Vectors less their parts along orthonormal rows, and those parts, by Gram–Schmidt twice."""
    first = vectors @ basis.mT
    rest = vectors - first @ basis
    second = rest @ basis.mT
    return rest - second @ basis, first + second


def _strongest_direction(covariances: Floats) -> Floats:
    """(s, 1, m) The leading right singular vectors of (s, q, m) covariances, of any length."""
    covariances = covariances / nonzero(_largest(covariances))[:, None, None]
    if covariances.shape[1] == 1:
        return covariances
    _, vectors = np.linalg.eigh(covariances @ covariances.mT)
    mixture_of_responses: Floats = vectors[:, None, :, -1]
    return mixture_of_responses @ covariances


def importance(path: Path) -> Floats | None:
    """The variable importance in projection (Wold, Johansson and Cocchi, 1993), if this is PLS."""
    if path.weights is None:
        return None
    unit = np.abs(path.amounts).max(initial=0.0) or 1.0  # which keeps the squares in range
    explained = np.square(path.amounts / unit).sum(axis=1)
    shares: Floats = np.square(path.weights) @ explained / (explained.sum() or 1.0)
    return np.sqrt(len(shares) * shares)
