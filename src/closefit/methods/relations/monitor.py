"""Judges rows by their residuals, and blames the column whose bias would explain those best.

That is the generalised likelihood ratio test of Narasimhan and Mah (1987).
"""

from typing import TYPE_CHECKING

import numpy as np
import scipy
from scipy.linalg import solve_triangular

from closefit.engine import column_norms, nonzero, triangle_of
from closefit.errors import ClosefitError
from closefit.inference.limits import QuadraticForm
from closefit.sources import Block
from closefit.types import Floats, Mask
from ..monitoring.diagnosis import Diagnosis

if TYPE_CHECKING:
    from .result import Relations


class RelationMonitor:
    """Q is the squared residuals in units of their covariance. There is no T²."""

    t2_limit = np.inf

    def __init__(self, found: "Relations", alpha: float) -> None:
        if not found:
            raise ClosefitError("no relation was found, so there is none to check rows by.")
        self.found, self.alpha, root = found, alpha, found._root
        self.deviations = column_norms(root)
        self.whitening = solve_triangular(root, np.eye(len(root)))
        self.signatures = found._matrix.T @ self.whitening
        """(m, r) What a bias in each column does to the whitened residuals."""
        self.q_limit = self._limit(len(found))

    def _limit(self, count: int) -> float:
        n, terms = self.found.n, max(len(relation.terms) for relation in self.found)
        spare = max(n - count - terms, 1)
        growth = (n - 1) / spare * (1 + terms / n)
        return QuadraticForm(count * growth, count, spare).limit(self.alpha)

    def __call__(self, block: Block) -> Diagnosis:
        found, values = self.found, block.dense().finite().floats()
        gaps = np.isnan(values) & found._matrix.any(axis=0)
        filled = np.nan_to_num(values)
        residuals = found._residuals_of(filled)
        residuals *= np.abs(residuals) > 1e-12 * found._sizes_of(filled)  # or else it is rounding
        q, shares = self._judged(residuals @ self.whitening, self.signatures)
        if len(at := np.flatnonzero(gaps.any(axis=1))):
            patterns, which = np.unique(gaps[at], axis=0, return_inverse=True)
            for i, pattern in enumerate(patterns):
                rows = at[which.ravel() == i]
                q[rows], shares[rows] = self._despite(pattern, residuals[rows])
        sizes = np.where(gaps @ (found._matrix.T != 0), np.nan, residuals / self.deviations)
        limits, counts = (
            (self.t2_limit, self.q_limit, self.alpha),
            gaps.sum(axis=0) if len(at) else None,
        )
        return Diagnosis(found.columns, 0 * q, q, shares, *limits, counts, found.names, sizes)

    def _despite(self, gaps: Mask, residuals: Floats) -> tuple[Floats, Floats]:
        """By the combinations of the equations in which the missing readings cancel."""
        matrix = self.found._matrix / self.deviations[:, None]
        missing = matrix[:, gaps] / column_norms(matrix[:, gaps])
        free = scipy.linalg.null_space(missing.T)
        if not free.size:
            return np.full(len(residuals), np.nan), np.zeros((len(residuals), len(gaps)))
        residuals = residuals / self.deviations
        whitening = free @ np.linalg.inv(triangle_of(self.found._root / self.deviations @ free))
        q, shares = self._judged(residuals @ whitening, matrix.T @ whitening * ~gaps[:, None])
        return q * self.q_limit / self._limit(free.shape[1]), shares

    @staticmethod
    def _judged(white: Floats, signatures: Floats) -> tuple[Floats, Floats]:
        """Q, and the chance that each column alone is at fault. Some cannot be told apart."""
        sizes = column_norms(signatures.T)
        explained = np.square(white.clip(-1e100, 1e100) @ (signatures.T / nonzero(sizes)))
        best = explained.max(axis=1, keepdims=True)
        # The coefficients are not exact, so a gross error tells no more than a plain one.
        odds = np.exp((explained - best) / (2 + 0.004 * best)) * (sizes > 0)
        return np.square(white.clip(-1e100, 1e100)).sum(axis=1), odds / odds.sum(
            axis=1, keepdims=True
        )
