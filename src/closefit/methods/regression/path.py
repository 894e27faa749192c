"""Least squares on the first 1, 2, 3, … components, and what that makes of rows held out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from closefit.engine import Factor, Request, column_norms
from closefit.engine.centroid import rounding_norms
from closefit.types import Floats, Mask
from .folds import Folds


class HeldOut(NamedTuple):
    """Weighted rows under 0, 1, 2, … components of other rows."""

    errors: Floats
    """(r, c, q)"""
    leverages: Floats
    """(r, c)"""
    distances: Floats
    """(r, c) Squared, from what the components rebuild."""

    @classmethod
    def stacked(cls, parts: Iterable[Self], count: int) -> Self:
        """A part that ran out of components stays as it was with its last."""
        padded = (
            [values[:, np.minimum(np.arange(count), values.shape[1] - 1)] for values in part]
            for part in parts
        )
        return cls(*map(np.concatenate, zip(*padded, strict=True)))


def running(terms: Floats) -> Floats:
    """The sums of the first 0, 1, 2, … terms along the second axis."""
    sums = np.zeros((len(terms), terms.shape[1] + 1, *terms.shape[2:]))
    np.cumsum(terms, axis=1, out=sums[:, 1:])
    return sums


class Path(NamedTuple):
    """The coefficients with k components are `directions[:, :k] @ amounts[:k]`.

    The predictors times `directions` are orthonormal scores, so each step leaves the others alone.
    Those times `loadings.T` rebuild the predictors, as divided by `units`.
    """

    directions: Floats
    amounts: Floats
    loadings: Floats
    units: Floats
    weights: Floats | None = None
    """Those of partial least squares."""

    def first(self, k: int) -> "Path":
        weights = None if self.weights is None else self.weights[:, :k]
        return Path(
            self.directions[:, :k], self.amounts[:k], self.loadings[:, :k], self.units, weights
        )

    def held_out(self, rows: Floats) -> HeldOut:
        x, y = rows[:, : len(self.units)], rows[:, len(self.units) :]
        scores, x = x @ self.directions, x / self.units
        overlaps = np.triu(self.loadings.T @ self.loadings)
        gains = 2 * (x @ self.loadings - scores @ overlaps) + scores * overlaps.diagonal()
        return HeldOut(
            y[:, None] - running(scores[:, :, None] * self.amounts),
            running(np.square(scores)),
            np.vecdot(x, x)[:, None] - running(scores * gains),
        )


@dataclass(frozen=True)
class Recipe(ABC):
    """How components are found and regressed on, the same in every fold."""

    width: int
    request: Request
    """Its `leading` is the most components that are wanted."""
    epsilon: Floats

    method: ClassVar[str]
    first_try: ClassVar[int | None] = None
    """So many components are validated before any more are."""

    @abstractmethod
    def path(self, whole: Factor) -> Path:
        """The path for the rows that a factor summarises."""

    @abstractmethod
    def _by_fold(self, folds: Folds) -> Iterable[HeldOut]: ...

    def validated(self, whole: Factor, folds: Folds, most: int) -> tuple[Path, HeldOut]:
        """The path, and each row under the other folds' paths, in the order of `folds.members`."""
        path = self.path(whole)
        most = min(len(path.amounts), most)
        recipe = self.up_to(max(most, 1))
        if len(folds.rows) < self.width and self._ignores_rotation:
            folds = folds.in_row_space(self.width)
            width = folds.rows.shape[1] - path.amounts.shape[1]
            recipe = replace(recipe, width=width, epsilon=np.full(width, self.epsilon.max()))
        return path, HeldOut.stacked(recipe._by_fold(folds), most + 1)

    @property
    def _ignores_rotation(self) -> bool:
        return not self.request.standardised

    def up_to(self, most: int | None) -> Self:
        return replace(self, request=self.request._replace(leading=most))

    def units(self, norms: Floats, weight: float) -> Floats:
        """What the predictors are divided by: their RMS spread if scaled, so that folds compare."""
        return self.request.units(norms / np.sqrt(weight))

    def constant(self, factor: Factor) -> Mask:
        """The predictors that scaling leaves as zeros."""
        centred = self.request.centred
        if not self.request.standardised:
            return np.zeros(self.width, bool)
        norms = column_norms(factor.root_for(centred)[:, : self.width])
        rounding = rounding_norms(factor.centroid.select(np.arange(self.width)), self.epsilon)
        constant: Mask = norms <= rounding * centred
        return constant
