"""The most likely values for a row's gaps, given its other cells and a model's covariance."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from closefit.sources import Block
from closefit.types import Array, Floats, Indices

_BATCH_VALUES = 2**21
_TELLING = 8
"""So many values are seldom all positive by chance."""
_LEAST_SHARE = 1e-12
"""Of its columns' variance, what a component counts as having, so that it can be inverted."""


class Lows(NamedTuple):
    """Each column's least value, and the number of its positive ones, up to a telling number."""

    least: Floats
    positive: Indices

    @classmethod
    def of(cls, block: Block) -> "Lows":
        values = block.without_zero_weights().dense().floats()
        if ((positive := (values[:64] > 0).sum(axis=0)) < _TELLING).any():
            positive = (values > 0).sum(axis=0)
        return cls(np.fmin.reduce(values, initial=np.inf), positive)

    def plus(self, other: "Lows") -> "Lows":
        return Lows(np.fmin(self.least, other.least), self.positive + other.positive)

    @property
    def floors(self) -> Floats:
        """The least fill: for a column that is never negative, half of its least value."""
        return np.where((self.least >= 0) & (self.positive >= _TELLING), self.least / 2, -np.inf)


@dataclass(frozen=True)
class Filler:
    """A normal law with these components, and `noise` as the variance of every other direction."""

    components: Floats
    variances: Floats
    noise: float

    @property
    def is_whole(self) -> bool:
        return len(self.components) == len(self.components.T)

    def fill(
        self, rows: Floats, covariance: Floats | None = None, weights: Floats | None = None
    ) -> Floats:
        """Centred rows with their gaps filled. A row with no cell at all stays empty.

        If the law is whole, the weighted conditional covariances are added to `covariance`.
        """
        gaps = np.isnan(rows)
        counts, filled = gaps.sum(axis=1), np.where(gaps, 0.0, rows)
        for count in np.unique(counts[(counts > 0) & (counts < rows.shape[1])]):
            alike = np.flatnonzero(counts == count)
            size = len(alike) * count * max(len(self.variances), 1)
            for batch in np.array_split(alike, min(size // _BATCH_VALUES + 1, len(alike))):
                at = np.nonzero(gaps[batch])[1].reshape(len(batch), count)
                if not self.is_whole:
                    filled[batch[:, None], at] = self._from_scores(filled[batch], at)
                    continue
                pairs = at[:, :, None] * rows.shape[1] + at[:, None, :]
                covariances = np.linalg.inv(self._precision.take(pairs))
                pulls = np.take_along_axis(filled[batch] @ self._precision, at, axis=1)
                filled[batch[:, None], at] = -np.einsum("rij,rj->ri", covariances, pulls)
                if covariance is not None:
                    shares = 1.0 if weights is None else weights[batch, None, None]
                    np.add.at(covariance.ravel(), pairs.ravel(), (covariances * shares).ravel())
        filled[counts == rows.shape[1]] = np.nan
        return filled

    def uncertainty(self, at: Array) -> Floats:
        """The covariance of the cells at these positions, given the others."""
        if self.is_whole:
            return np.linalg.inv(self._precision[np.ix_(at, at)])
        noise, axes = max(self.noise, 1e-300), self.components[:, at]
        held = np.maximum(1 - noise / np.maximum(self.variances, noise), 0) * (1 - _LEAST_SHARE)
        return noise * np.linalg.inv(np.eye(len(at)) - axes.T * held @ axes)

    @cached_property
    def _precision(self) -> Floats:
        squares = np.square(self.components)
        least = _LEAST_SHARE * squares @ (self.variances @ squares)
        variances = np.maximum(self.variances, least)
        variances[variances == 0] = 1.0  # a constant column, which nothing else depends on
        return self.components.T / variances @ self.components

    def _from_scores(self, rows: Floats, at: Array) -> Array:
        """The scores that the cells suggest, shrunk by the noise (Tipping and Bishop, 1999)."""
        noise = max(self.noise, _LEAST_SHARE * self.variances.max(initial=0.0))
        strong = self.variances > noise
        axes = self.components[strong]
        absent = axes.T[at]
        system = np.diag(1 + noise / (self.variances[strong] - noise)) - absent.mT @ absent
        return (absent @ np.linalg.solve(system, (rows @ axes.T)[..., None]))[..., 0]
