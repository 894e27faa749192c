"""T² and Q of rows under a few components: principal ones, or those of partial least squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from closefit.engine import nonzero
from closefit.types import Floats, Indices, Mask
from .limits import QuadraticForm
from .monitor import Limits, Measured, by_pattern
from .normal_law import NormalLaw

_CANCELLED = 1e-9  # a difference below this share of its terms may be no more than their rounding
_ALL_LOST = 1e-6  # with a smaller share of a distance's moments left, that has too few digits


@dataclass(frozen=True)
class Subspace:
    """k components of m scaled columns.

    Attributes:
        directions: (m, k) Turn a row into scores of variance 1, whose squares sum to T².
        loadings: (m, k) Rebuild a row from its scores. Q is the square of what they leave.
        is_orthogonal: Whether that residual is orthogonal to the loadings, as it is in PCA.
        missing_cells: How missing values are filled. Without it, a row with one is not judged.
    """

    directions: Floats
    loadings: Floats
    is_orthogonal: bool
    missing_cells: "MissingCells | None" = None

    def distances(self, rows: Floats) -> tuple[Floats, Floats]:
        """T² and Q, which are NaN in a row with a missing value."""
        scores, residuals = self._split(rows)
        return _squares(scores), _squares(residuals)

    def measure(self, rows: Floats, limits: Limits) -> Measured:
        missing = np.isnan(rows)
        filling = self.missing_cells if missing.any() else None
        if filling:
            rows = filling.law.fill(rows)
        scores, residuals = self._split(rows)
        t2, q = _squares(scores), _squares(residuals)
        index = limits.index(t2, q)
        gains = self._gradients(scores, residuals, limits)
        gains /= np.sqrt(self._curvatures(limits))
        gains *= gains

        if filling:
            for pattern, own in by_pattern(missing):
                t2_factor, q_factor = filling.allowance(pattern, self.directions, limits.alpha / 2)
                t2[own] *= t2_factor
                q[own] = np.maximum(q[own] - filling.law.slack, 0) * q_factor
                odd = own[limits.excess(t2[own], q[own]) > 1]
                if len(odd):
                    gradients = self._gradients(scores[odd], residuals[odd], limits)
                    gains[odd], freed = self._gains_despite(pattern, gradients, limits)
                    index[odd] -= freed

        # The blame is an F ratio: the gain over the index that is left, plus an ordinary row's 1.
        # So one large error is not blamed on correlated columns, which explain only much of it.
        left = np.subtract(index[:, None] + 1, gains, out=residuals)
        np.maximum(left, 1, out=left)
        # A row that breaks an exact relation has so large an index that the difference is rounding.
        gross = np.flatnonzero(_CANCELLED * index > 1)
        if len(gross):
            least = 1 + self._t2_after_correcting(rows[gross], limits) / limits.t2
            least[missing[gross].any(axis=1)] = 1.0
            left[gross] = np.maximum(left[gross] - _CANCELLED * index[gross, None], least)
        return Measured(t2, q, np.divide(gains, left, out=left), missing)

    @cached_property
    def _has_residuals(self) -> bool:
        """False if the components span all columns, so that a residual would be mere rounding."""
        return bool(np.count_nonzero(self.directions.any(axis=0)) < len(self.directions))

    def _split(self, rows: Floats) -> tuple[Floats, Floats]:
        """The rows' scores and residuals."""
        scores = rows @ self.directions
        if not self._has_residuals:
            return scores, 0 * rows  # which keeps any NaN
        rebuilt = scores @ self.loadings.T
        return scores, np.subtract(rows, rebuilt, out=rebuilt)

    def _gradients(self, scores: Floats, residuals: Floats, limits: Limits) -> Floats:
        """Half the derivative of the index by each cell."""
        # An orthogonal residual needs its projection too: its rounding counts beside a tiny limit.
        along = scores / limits.t2 - residuals @ self.loadings / limits.q
        gradients = residuals / limits.q
        gradients += along @ self.directions.T
        return gradients

    def _curvatures(self, limits: Limits) -> Floats:
        """Half the second derivative by each column: the index of a 1 in that column alone."""
        return nonzero(limits.index(*self._unit_distances))

    @cached_property
    def _unit_distances(self) -> tuple[Floats, Floats]:
        """T² and Q of each row of the identity matrix, which may be too large to form."""
        t2 = np.vecdot(self.directions, self.directions)
        if not self._has_residuals:
            return t2, np.zeros(len(t2))
        rebuilt = np.vecdot(self.directions, self.loadings)
        q = 1 - rebuilt
        if not self.is_orthogonal:
            overlaps = self.loadings.T @ self.loadings
            q += np.vecdot(self.directions @ overlaps, self.directions) - rebuilt
        cancelled = np.flatnonzero(q < _CANCELLED)  # the columns that the components rebuild
        if len(cancelled):
            q[cancelled] = self.distances(self._unit_rows(cancelled))[1]
        return t2, q

    def _unit_rows(self, at: Indices) -> Floats:
        """The rows of the identity matrix at these positions."""
        rows = np.zeros((len(at), len(self.directions)))
        rows[np.arange(len(at)), at] = 1.0
        return rows

    def _t2_after_correcting(self, rows: Floats, limits: Limits) -> Floats:
        """(n, m) The T² of each row once each column alone has had its best correction."""
        scores, residuals = self._split(rows)
        steps = self._gradients(scores, residuals, limits) / self._curvatures(limits)
        change = steps * (steps * self._unit_distances[0] - 2 * scores @ self.directions.T)
        t2: Floats = np.maximum(_squares(scores)[:, None] + change, 0)
        return t2

    def _gains_despite(
        self, missing: Mask, gradients: Floats, limits: Limits
    ) -> tuple[Floats, Floats]:
        """Each column's gain with the missing cells free to move too, and the gain of those alone.

        A fill follows a wrong cell, so holding it fixed would blame the columns that it leans on.
        """
        at = np.flatnonzero(missing)
        coupling = self._gradients(*self._split(self._unit_rows(at)), limits)
        inverse = np.linalg.pinv(coupling[:, at], hermitian=True)
        freed = np.vecdot(gradients[:, at] @ inverse, gradients[:, at])

        responses = inverse @ coupling  # how the missing cells follow a change in each column
        gradients_left = gradients - gradients[:, at] @ responses
        curvatures = self._curvatures(limits)
        curvatures_left = curvatures - np.vecdot(coupling.T, responses.T)
        still_matters = ~missing & (curvatures_left > _CANCELLED * curvatures)
        divisors = np.where(still_matters, curvatures_left, np.inf)
        return np.square(gradients_left / np.sqrt(divisors)), freed


@dataclass(frozen=True)
class MissingCells:
    """Fills missing values, and allows for what that takes from the distances."""

    law: NormalLaw  # of ordinary rows; its first components are those of the subspace
    residual_dof: float  # the independent terms that Q has in effect: few, if the noise is smooth

    def allowance(self, missing: Mask, directions: Floats, alpha: float) -> tuple[float, float]:
        """What T² and Q are multiplied by in a row where these cells were filled.

        Fills agree with the model and lower both distances. These factors restore their limits.
        They are NaN if too few cells are left to judge by.
        """
        law, at = self.law, np.flatnonzero(missing)
        width, k = directions.shape
        present = width - len(at)
        if present < min(k + 1, width / 2):
            return np.nan, np.nan
        unknown = law.uncertainty(at)  # the covariance that the fills lack

        lost = unknown @ (directions[at] @ directions[at].T)
        t2_factor = _ratio_of_limits(*_moments_without(np.ones(k), lost, lost), alpha)

        if law.is_whole:
            variances, axes = law.variances[k:], law.components[k:, at]
            lost, weighted = unknown @ (axes.T @ axes), unknown @ (axes.T * variances @ axes)
            whole, rest = _moments_without(variances, lost, weighted)
        else:  # nothing is known of where the residuals lie, so each cell has an equal part
            whole = np.full(2, self.residual_dof)
            rest = whole * ((present - k) / max(width - k, 1))
        return t2_factor, _ratio_of_limits(whole, rest, alpha)


def _moments_without(variances: Floats, lost: Floats, weighted: Floats) -> tuple[Floats, Floats]:
    """The sums of a form's variances and of their squares: in a whole row, and in a filled one.

    For the form xᵀAx of rows with covariance Σ, those sums are tr(AΣ) and tr(AΣAΣ). Filling takes
    the fills' uncertainty U from Σ. `lost` is UA and `weighted` is UAΣA, at the missing cells.
    """
    whole = np.array([variances.sum(), variances @ variances])
    return whole, whole - [lost.trace(), 2 * weighted.trace() - np.sum(lost * lost.T)]


def _ratio_of_limits(whole: Floats, rest: Floats, alpha: float) -> float:
    """The ratio of the limits of two forms with these sums, or 1 if nothing of the form is left."""
    if not (rest > _ALL_LOST * whole).all():
        return 1.0
    before, after = (QuadraticForm(first, first**2 / second) for first, second in (whole, rest))
    return before.limit(alpha) / after.limit(alpha)


def _squares(rows: Floats) -> Floats:
    """The squared length of each row. `vecdot` takes several times as long on short rows."""
    squares: Floats = np.einsum("ij,ij->i", rows, rows)
    return squares
