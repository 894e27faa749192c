"""Rows by fold, in a form from which any training set follows without subtracting products."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from closefit.engine import Factor, column_norms, nonzero, triangle_of
from closefit.engine.centroid import centre
from closefit.engine.gram.groups import Assign
from closefit.sources import Block
from closefit.types import EPSILON, Array, Floats, Indices, Mask


@dataclass(frozen=True)
class Folds:
    """Weighted rows of predictors and responses, or roots that stand in for such rows.

    Attributes:
        whole: The summary of all folds.
        rows: (r, m + q) About the mean of all, if the fit has an intercept.
        ones: (r,) The intercept's column: the root of a weight, and 0 in a row of a root.
        fold: (r,) Counting from 0.
        weights: Each fold's.
    """

    whole: Factor
    rows: Floats
    ones: Floats
    fold: Indices
    weights: Floats

    @classmethod
    def of_rows(cls, block: Block, assign: Assign, centred: bool) -> Self:
        """For rows that have no gap and no weight of 0."""
        whole, fold = Factor(*centre(block)), np.unique(assign(block), return_inverse=True)[1]
        weights = np.ones(len(block)) if block.weights is None else block.weights
        rows = whole.root if centred else block.weighted(block.floats())
        return cls(
            whole, rows, np.sqrt(weights) * centred, fold, np.bincount(fold, weights).astype(float)
        )

    @classmethod
    def of_summaries(cls, parts: Sequence[Factor], centred: bool) -> Self:
        whole, parts = Factor.stacked(parts), [part for part in parts if part.centroid.rows]
        rows, ones = [whole.root[:0]], [np.empty(0)]
        for part in parts:
            size = np.sqrt(part.centroid.weight)
            mean = whole.centroid.step_to(part.centroid) if centred else part.centroid.high
            rows.append(np.vstack([part.root, size * mean]))
            ones.append(np.append(np.zeros(len(part.root)), size * centred))
        fold = np.repeat(np.arange(len(parts)), [len(own) for own in ones[1:]])
        weights = np.array([part.centroid.weight for part in parts])
        return cls(whole, np.vstack(rows), np.concatenate(ones), fold, weights)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def members(self) -> list[Indices]:
        """Each fold's rows."""
        return np.split(
            np.argsort(self.fold, kind="stable"), np.cumsum(np.bincount(self.fold))[:-1]
        )

    @cached_property
    def training_weights(self) -> Floats:
        weights: Floats = self._of_others(self.weights)
        return weights

    @cached_property
    def means(self) -> Floats:
        """Those of each training set."""
        sums = np.array([self.ones[at] @ self.rows[at] for at in self.members])
        means: Floats = self._of_others(sums) / self.training_weights[:, None]
        return means

    @cached_property
    def norms(self) -> Floats:
        """Those of each training set's columns, about its mean. Rounding does not count."""
        own = np.array([column_norms(self.rows[at]) for at in self.members])
        units = nonzero(own.max(axis=0))
        squares = self._of_others(np.square(own / units))
        centred = squares - self.training_weights[:, None] * np.square(self.means / units)
        norms: Floats = np.sqrt(np.where(centred > 1e-13 * squares, centred, 0.0)) * units
        return norms

    def _of_others(self, parts: Array) -> Array:
        """For each fold, the sum over the others."""
        before, after = np.zeros((2, *parts.shape))
        before[1:], after[:-1] = parts[:-1].cumsum(axis=0), parts[:0:-1].cumsum(axis=0)[::-1]
        return before + after

    def held_out(self, f: int) -> Floats:
        """A fold's rows, less the mean of the others."""
        return self._about_training(f, self.members[f])

    def _about_training(self, f: int, rows: Indices | Mask) -> Floats:
        moved: Floats = self.rows[rows]
        moved -= np.outer(self.ones[rows], self.means[f])
        return moved

    def training(self, f: int) -> Factor:
        """The summary of the rows outside a fold, whose root is about the origin of the fit."""
        root = self._about_training(f, self.fold != f)
        root[:, self.norms[f] == 0] = 0.0
        centroid, count = self.whole.centroid, len(root)
        origin = centroid.high * self.ones.any()
        return Factor(
            replace(centroid, rows=count, weight=self.training_weights[f], high=origin), root
        )

    def in_row_space(self, width: int) -> Self:
        """Wide predictors in the few coordinates that the rows span, which changes no component."""
        scores, sizes, _ = np.linalg.svd(triangle_of(self.rows[:, :width].T).T)
        rank = max(int(np.count_nonzero(sizes > 30 * EPSILON * sizes[0])), 1)
        rows = np.hstack([(scores * sizes)[:, :rank], self.rows[:, width:]])
        origin = np.zeros(rows.shape[1])
        centroid = replace(self.whole.centroid, high=origin, low=origin)
        return replace(self, whole=Factor(centroid, rows), rows=rows)
