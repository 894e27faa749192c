"""The most likely values for a row's missing cells, given its other cells and a covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from closefit.engine import nonzero
from closefit.types import Array, Floats, Indices

ROWS_PER_COLUMN = 5
"""The rows that a covariance matrix needs for its small variances to be taken at their word.

Sampling alone spreads equal variances over (1 ± √(m/n))² times their size (Marchenko and Pastur,
1967). With these rows that is already from 0.3 to 2.1, and with fewer the least soon nears zero.
"""

_BATCH_VALUES = 2**21  # rows are filled together while their small systems take so many values

# Shares of the variance of the columns that make up a component.
_THIN = 1e-7  # less would cost half the digits in the precision matrix, which squares the condition
_LEAST_SHARE = 1e-12  # an exact relation counts as having this, so that it can be inverted
_FAR_OUT = 100.0  # a fill misses it by that share for each standard deviation of the row's pull


@dataclass(frozen=True)
class NormalLaw:
    """A normal law about the origin."""

    components: Floats  # (k, m) orthonormal rows
    variances: Floats  # (k,) along each of them
    noise: float  # the variance along every other direction

    @property
    def is_whole(self) -> bool:
        """Whether there is a component for every dimension."""
        return len(self.components) == len(self.components.T)

    def fill(
        self, rows: Floats, covariance: Floats | None = None, weights: Floats | None = None
    ) -> Floats:
        """The rows with each missing value at its conditional mean. An empty row stays empty.

        If the law is whole, the rows' conditional covariances times their `weights` are added to
        `covariance`, as the EM algorithm needs.
        """
        missing = np.isnan(rows)
        counts = missing.sum(axis=1)
        filled = np.where(missing, 0.0, rows)
        is_empty = counts == rows.shape[1]
        for batch in self._batches(np.where(is_empty, 0, counts)):
            at = np.nonzero(missing[batch])[1].reshape(len(batch), -1)
            if not self.is_whole:
                filled[batch[:, None], at] = self._from_scores(filled[batch], at)
                continue
            filled[batch[:, None], at], covariances = self._conditional(filled[batch], at)
            if covariance is not None:
                if weights is not None:
                    covariances *= weights[batch, None, None]
                np.add.at(covariance.ravel(), self._flat_pairs(at).ravel(), covariances.ravel())
        if covariance is not None and self.is_whole:
            covariance[self._column_variances == 0] = 0.0
        filled[is_empty] = np.nan
        return filled

    @cached_property
    def slack(self) -> float:
        """The squared distance by which a fill may miss an exact relation, in a row far out."""
        variances = self.variances
        if self.is_whole:  # only a relation's own columns count, however large the others are
            is_exact = self.variances < self._share_of_columns(_LEAST_SHARE)
            variances = self._share_of_columns(1.0)[is_exact]
        return float((_FAR_OUT * _LEAST_SHARE) ** 2 * variances.sum())

    def uncertainty(self, at: Indices) -> Array:
        """The covariance of the cells at these positions, given the others."""
        if self.is_whole:
            return np.linalg.inv(self._precision[np.ix_(at, at)])
        noise = max(self.noise, np.finfo(float).tiny)
        signal_shares = np.maximum(1 - noise / np.maximum(self.variances, noise), 0)
        axes = self.components[:, at]
        explained = axes.T * (signal_shares * (1 - _LEAST_SHARE)) @ axes
        return noise * np.linalg.inv(np.eye(len(at)) - explained)

    def _batches(self, counts: Indices) -> list[Indices]:
        """Groups of the rows that have missing values, with equally many in each row of a group."""
        batches = []
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            values = len(alike) * count * max(len(self.variances), 1)
            batches += np.array_split(alike, min(values // _BATCH_VALUES + 1, len(alike)))
        return batches

    def _conditional(self, rows: Floats, at: Indices) -> tuple[Array, Array]:
        """The mean and the covariance of each row's cells at these positions, which hold zeros."""
        if self._has_thin_component:
            orthonormal, triangle = np.linalg.qr(self._whitening.T[at].mT)
            inverse = np.linalg.inv(triangle)
            whitened = (rows @ self._whitening.T)[..., None]
            means = inverse @ (orthonormal.mT @ whitened)
            return -means[..., 0], inverse @ inverse.mT
        covariances = np.linalg.inv(self._precision.take(self._flat_pairs(at)))
        gradients = np.take_along_axis(rows @ self._precision, at, axis=1)
        return -np.einsum("rij,rj->ri", covariances, gradients), covariances

    def _from_scores(self, rows: Floats, at: Indices) -> Floats:
        """The fills from each row's scores, shrunk by the noise (Tipping and Bishop, 1999)."""
        noise = max(self.noise, _LEAST_SHARE * self.variances.max(initial=0.0))
        above_noise = self.variances > noise
        axes = self.components[above_noise]
        absent = axes.T[at]
        system = np.diag(1 + noise / (self.variances[above_noise] - noise)) - absent.mT @ absent
        scores = np.linalg.solve(system, (rows @ axes.T)[..., None])
        means: Floats = (absent @ scores)[..., 0]
        return means

    def _flat_pairs(self, at: Indices) -> Indices:
        """Where each pair of a row's positions is in a flattened m × m matrix."""
        return at[:, :, None] * len(self.components) + at[:, None, :]

    @cached_property
    def _column_variances(self) -> Floats:
        return self.variances @ np.square(self.components)

    def _share_of_columns(self, share: float) -> Floats:
        """For each component, this share of the variance of the columns that make it up."""
        return share * np.square(self.components) @ self._column_variances

    @cached_property
    def _has_thin_component(self) -> bool:
        return bool((self.variances < self._share_of_columns(_THIN)).any())

    @cached_property
    def _whitening(self) -> Floats:
        variances = np.maximum(self.variances, self._share_of_columns(_LEAST_SHARE))
        # A constant column gets a variance of 1, which no other column depends on.
        return self.components / np.sqrt(nonzero(variances))[:, None]

    @cached_property
    def _precision(self) -> Floats:
        return self._whitening.T @ self._whitening
