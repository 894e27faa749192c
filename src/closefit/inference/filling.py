"""The most likely values for a row's gaps, given its other cells and a model's covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from closefit.engine import nonzero
from closefit.types import Array, Floats, Indices, Mask

_BATCH_VALUES = 2**21
_THIN = 1e-7
"""With less of its columns' variance, a component is all but an exact relation."""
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
                filled[batch[:, None], at], covariances = self._conditional(filled[batch], at)
                if covariance is not None:
                    shares = 1.0 if weights is None else weights[batch, None, None]
                    np.add.at(
                        covariance.ravel(), self._pairs(at).ravel(), (covariances * shares).ravel()
                    )
        if covariance is not None and self.is_whole:
            covariance[self._constant] = 0.0
        filled[counts == rows.shape[1]] = np.nan
        return filled

    def uncertainty(self, at: Array) -> Floats:
        """The covariance of the cells at these positions, given the others."""
        if self.is_whole:
            return np.linalg.inv(self._precision[np.ix_(at, at)])
        noise, axes = max(self.noise, 1e-300), self.components[:, at]
        held = np.maximum(1 - noise / np.maximum(self.variances, noise), 0) * (1 - _LEAST_SHARE)
        return noise * np.linalg.inv(np.eye(len(at)) - axes.T * held @ axes)

    def _conditional(self, rows: Floats, at: Indices) -> tuple[Array, Array]:
        """The mean and the covariance of each row's cells at these positions, which hold zeros."""
        whitening = self._whitening
        if self._is_thin:  # the precision matrix would square its condition
            orthonormal, triangle = np.linalg.qr(whitening.T[at].mT)
            inverse = np.linalg.inv(triangle)
            means = inverse @ (orthonormal.mT @ (rows @ whitening.T)[..., None])
            return -means[..., 0], inverse @ inverse.mT
        covariances = np.linalg.inv(self._precision.take(self._pairs(at)))
        pulls = np.take_along_axis(rows @ self._precision, at, axis=1)
        return -np.einsum("rij,rj->ri", covariances, pulls), covariances

    def _pairs(self, at: Indices) -> Indices:
        return at[:, :, None] * len(self.components) + at[:, None, :]

    @cached_property
    def _column_variances(self) -> Floats:
        return self.variances @ np.square(self.components)

    @property
    def _constant(self) -> Mask:
        constant: Mask = self._column_variances == 0
        return constant

    @cached_property
    def _is_thin(self) -> bool:
        return bool(
            (self.variances < _THIN * np.square(self.components) @ self._column_variances).any()
        )

    @cached_property
    def _whitening(self) -> Floats:
        least = _LEAST_SHARE * np.square(self.components) @ self._column_variances
        # A constant column gets a variance of 1, which nothing else depends on.
        return self.components / np.sqrt(nonzero(np.maximum(self.variances, least)))[:, None]

    @cached_property
    def _precision(self) -> Floats:
        return self._whitening.T @ self._whitening

    def _from_scores(self, rows: Floats, at: Array) -> Array:
        """The scores that the cells suggest, shrunk by the noise (Tipping and Bishop, 1999)."""
        noise = max(self.noise, _LEAST_SHARE * self.variances.max(initial=0.0))
        strong = self.variances > noise
        axes = self.components[strong]
        absent = axes.T[at]
        system = np.diag(1 + noise / (self.variances[strong] - noise)) - absent.mT @ absent
        return (absent @ np.linalg.solve(system, (rows @ axes.T)[..., None]))[..., 0]
