"""The most likely values for a row's gaps, given its other cells and a model's covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from closefit.types import Array, Floats

_BATCH_VALUES = 2**21
_LEAST_SHARE = 1e-12
"""Of its columns' variance, what a component counts as having, so that it can be inverted."""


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
                covariances = np.linalg.inv(self._precision[at[:, :, None], at[:, None, :]])
                pulls = np.take_along_axis(filled[batch] @ self._precision, at, axis=1)
                filled[batch[:, None], at] = -np.einsum("rij,rj->ri", covariances, pulls)
                if covariance is not None:
                    shares = 1.0 if weights is None else weights[batch, None, None]
                    np.add.at(covariance, (at[:, :, None], at[:, None, :]), covariances * shares)
        filled[counts == rows.shape[1]] = np.nan
        return filled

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
