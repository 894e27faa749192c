"""The applicability domain: a calibration holds near the rows that it was made from."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from closefit.inference.limits import QuadraticForm, least_q_limit
from closefit.inference.monitor import Limits, Monitor
from closefit.inference.subspace import Subspace
from closefit.inference.tails import Tails
from closefit.saving.records import Saved
from closefit.transforms import Scaling
from closefit.types import Floats, Mask
from .path import Path

_NEGLIGIBLE = 1e-12  # Q in rows held out is a difference of squares, so a smaller share is rounding
_ESTIMABLE = 1 - 1e-6  # a coefficient is determined if the rows span this much of its column's axis


@dataclass(frozen=True, eq=False)
class Domain(Saved, kind="Domain"):
    """The scores of a model, and how far from them an ordinary new row lies."""

    directions: Floats  # (m, k) give scores of variance 1
    loadings: Floats  # (m, k) rebuild a row from its scores, as divided by `units`
    units: Floats  # (m,)
    laws: Floats  # (2, 2) the mean and the degrees of freedom of T², and then of Q
    samples: float  # the number of independent rows that the laws rest on
    tails: Tails | None = None  # of T² and Q, where rows were held out

    @classmethod
    def of(cls, path: Path, weight: float, laws: Floats, samples: float) -> Self:
        size = np.sqrt(weight)
        return cls(path.directions * size, path.loadings / size, path.units, laws, samples)

    @classmethod
    def observed(cls, path: Path, weight: float, tails: Tails, samples: float) -> Self:
        """The domain of rows that were held out, from the tails of their T² and Q."""
        return replace(cls.of(path, weight, tails.laws, samples), tails=tails)

    @classmethod
    def in_theory(cls, path: Path, weight: float, predictors: Floats, n: float) -> Self:
        """The domain of n normal rows, where only a root of their Gram matrix is at hand."""
        k = path.directions.shape[1]
        residuals = predictors / path.units - predictors @ path.directions @ path.loadings.T
        variances = np.square(np.linalg.svd(residuals, compute_uv=False)) / weight
        fitted_q = QuadraticForm.of(variances)

        # A new row's mean T² is k (n + 1) / (n − k − 2), from the mean of its F law. Q grows twice
        # over: the fit shrinks the residuals of its own rows, and its error adds to a new row's.
        growth = (n + 1) / max(n - k - 2, 1)
        t2_law = k * growth, k / growth
        q_law = fitted_q.mean * growth**2, fitted_q.dof
        return cls.of(path, weight, np.array([t2_law, q_law]), n)

    @property
    def estimable(self) -> Mask | None:
        """(m,) Which coefficients the rows determine, or None if real components were left out."""
        mean_q = self.laws[1, 0]
        if mean_q > self._negligible_q:
            return None
        spanned: Floats = np.vecdot(self.directions, self.loadings) * self.units
        return spanned > _ESTIMABLE

    @cached_property
    def subspace(self) -> Subspace:
        """The components in `units`. They fill no missing value: its row gets no prediction."""
        return Subspace(self.directions * self.units[:, None], self.loadings, is_orthogonal=False)

    def monitor(
        self, columns: tuple[str, ...], mean: Floats, mean_low: Floats, alpha: float
    ) -> Monitor:
        """Judges new rows, for a model that turns about this mean."""
        t2, q = (self._limit(which, alpha / 2) for which in range(len(self.laws)))
        least_q = least_q_limit(np.abs(mean / self.units).sum()) + self._negligible_q
        limits = Limits(t2 or np.inf, max(q, least_q), alpha)
        return Monitor(columns, Scaling(mean, mean_low, self.units), self.subspace, limits)

    def _limit(self, which: int, alpha: float) -> float:
        law = partial(QuadraticForm(*self.laws[which]).limit_from, self.samples)
        if self.tails is None:
            return law(alpha)
        return self.tails.limit(which, law, alpha)

    @property
    def _negligible_q(self) -> float:
        return _NEGLIGIBLE * float(np.square(self.loadings).sum())
