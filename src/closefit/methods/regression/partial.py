"""The path of partial least squares (Wold, Martens and Wold, 1983), for many folds at once.

The predictors are never deflated or squared. Each step multiplies them by one vector for each
fold, and keeps weights and scores orthogonal explicitly, as Björck and Indahl (2017) advise.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from closefit.engine import Factor, column_norms, nonzero
from closefit.engine.centroid import rounding_norms
from closefit.sources import even_slices
from closefit.types import EPSILON, Floats, Mask
from .folds import Folds
from .path import HeldOut, Path, Recipe

_BATCH_VALUES, _FEW_FOLDS = 2**22, 20


@dataclass(frozen=True)
class Partial(Recipe):
    method = "pls"
    first_try = 30

    def path(self, whole: Factor) -> Path:
        rows = whole.root_for(self.request.centred)
        norms, kept = column_norms(rows)[None], np.ones((1, len(rows)), bool)
        return next(
            self._paths(
                whole, rows, kept, np.zeros(len(rows)), norms, np.array([whole.centroid.weight])
            )
        )

    def validated(self, whole: Factor, folds: Folds, most: int) -> tuple[Path, HeldOut]:
        """Few folds take all rows along as one more set, at next to no cost."""
        if len(folds.rows) < self.width or len(folds) > _FEW_FOLDS:
            return super().validated(whole, folds, most)
        kept = folds.fold != np.arange(len(folds) + 1)[:, None]
        norms = np.vstack([folds.norms, column_norms(folds.rows)])
        sizes = np.append(folds.training_weights, whole.centroid.weight)
        *paths, path = self._paths(whole, folds.rows, kept, folds.ones, norms, sizes)
        parts = (own.held_out(folds.held_out(f)) for f, own in enumerate(paths))
        return path, HeldOut.stacked(parts, min(len(path.amounts), most) + 1)

    def _by_fold(self, folds: Folds) -> Iterator[HeldOut]:
        each = (self.request.leading or 1) * (len(folds.rows) + 3 * self.width)
        for batch in even_slices(len(folds), _BATCH_VALUES // each + 2):
            numbers = np.arange(len(folds))[batch]
            kept = folds.fold != numbers[:, None]
            sizes = folds.norms[batch], folds.training_weights[batch]
            paths = self._paths(folds.whole, folds.rows, kept, folds.ones, *sizes)
            for f, path in zip(numbers.tolist(), paths, strict=True):
                yield path.held_out(folds.held_out(f))

    def _paths(
        self, whole: Factor, rows: Floats, kept: Mask, ones: Floats, norms: Floats, sizes: Floats
    ) -> Iterator[Path]:
        """A path for each set of `kept` rows, whose columns have these norms."""
        width, sets = self.width, len(kept)
        count = min(self.request.leading or width, width)
        x, norms = rows[:, :width], norms[:, :width] * ~self.constant(whole)
        units = np.array(list(map(self.units, norms, sizes)))
        scales = (norms > 0) / units
        storage = rounding_norms(whole.centroid.select(np.arange(width)), self.epsilon)
        noise = (storage + (self.epsilon + 10 * EPSILON) * norms) * scales
        level = kept * ones / np.sqrt(sizes)[:, None]

        # The intercept is the first score, so that keeping scores orthogonal also centres them.
        scores = np.zeros((sets, count + 1, len(rows)))
        scores[:, 0] = level
        residuals = _less(kept[:, None] * rows[:, width:].T, scores[:, :1])[0]
        weights, directions, loadings = np.zeros((3, sets, count, width))
        amounts = np.zeros((sets, count, residuals.shape[1]))
        covariances, measured = np.zeros((sets, 1, width)), np.full(sets, np.inf)
        rounding = 10 * EPSILON * (norms * scales)[:, None] * _norms(residuals)
        for j in range(count):
            # Updates cancel, so the covariances are measured again once they have shrunk.
            if (100 * np.abs(covariances).max(axis=(1, 2)) < measured).any():
                covariances = _times(residuals, x) * scales[:, None]
                measured = np.abs(covariances).max(axis=(1, 2))
            covariances *= (np.abs(covariances) > rounding).any(axis=(1, 2), keepdims=True)
            if not covariances.any():
                break
            weight = _less(_strongest(covariances), weights[:, :j])[0]
            weight /= nonzero(_norms(weight))
            direction = weight * scales[:, None]
            score, overlaps = _less(_times(direction, x.T) * kept[:, None], scores[:, : j + 1])
            size = _norms(score)
            # Where a set has run out of components, it gets zeros.
            share = (size > np.abs(weight) @ noise[:, :, None]) / nonzero(size)
            score *= share
            direction = (direction - overlaps[:, :, 1:] @ directions[:, :j]) * share
            amount = residuals @ score.mT
            residuals -= amount * score
            loading = _times(score, x) * scales[:, None]
            covariances -= amount * loading
            scores[:, j + 1], weights[:, j], directions[:, j] = (
                score[:, 0],
                weight[:, 0],
                direction[:, 0],
            )
            loadings[:, j], amounts[:, j] = loading[:, 0], amount[:, :, 0]
        return map(Path, directions.mT, amounts, loadings.mT, units, weights.mT)


def _times(stack: Floats, matrix: Floats) -> Floats:
    """`stack @ matrix` as one product, which reads the matrix once."""
    return np.ascontiguousarray((matrix.T @ stack.reshape(-1, len(matrix)).T).T).reshape(
        *stack.shape[:2], -1
    )


def _norms(stack: Floats) -> Floats:
    return column_norms(stack.reshape(-1, stack.shape[2]).T).reshape(*stack.shape[:2], 1)


def _less(vectors: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Vectors less their parts along orthonormal rows, and those parts. Twice is enough."""
    first = vectors @ basis.mT
    rest = vectors - first @ basis
    second = rest @ basis.mT
    return rest - second @ basis, first + second


def _strongest(covariances: Floats) -> Floats:
    """The direction of the predictors that has most covariance with the responses."""
    covariances = covariances / nonzero(np.abs(covariances).max(axis=(1, 2), keepdims=True))
    if covariances.shape[1] == 1:
        return covariances
    mixture: Floats = np.linalg.eigh(covariances @ covariances.mT)[1][:, None, :, -1]
    return mixture @ covariances


def importance(path: Path) -> Floats | None:
    """Each predictor's importance in projection, or VIP (Wold, Johansson and Cocchi, 1993)."""
    if path.weights is None:
        return None
    explained = np.square(path.amounts / (np.abs(path.amounts).max(initial=0.0) or 1.0)).sum(axis=1)
    shares: Floats = np.square(path.weights) @ explained / (explained.sum() or 1.0)
    return np.sqrt(len(shares) * shares)
