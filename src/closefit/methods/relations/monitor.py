"""Q of rows under equations: their squared residuals, in units of the residuals' covariance.

The column with the largest gain is the one whose bias would explain those residuals best, which is
the generalised likelihood ratio test of Narasimhan and Mah (1987). There is no T².
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import null_space, solve_triangular

from closefit.engine import column_norms, nonzero, triangle_of
from closefit.errors import ClosefitError
from closefit.inference.limits import QuadraticForm
from closefit.inference.monitor import LARGEST, Limits, Measured, Monitor, by_pattern
from closefit.inference.tails import Tails, frequencies
from closefit.sources import Block
from closefit.transforms import Scaling
from closefit.types import Floats, Mask

if TYPE_CHECKING:
    from .result import Relations

NEGLIGIBLE = 1e-12  # a residual below this share of its terms is rounding, however large the row
# The coefficients are taken as good to about 4%, so that a gross error does not tell columns apart
# by differences between their coefficients that are only noise.
_COEFFICIENT_VARIANCE = 0.002


def monitor_of(found: "Relations", alpha: float) -> Monitor:
    if not found:
        raise ClosefitError("no relation was found, so there is none to check rows by.")
    model = ResidualModel(found)
    law = model.law(len(found)).limit
    limit = found.tails.limit(0, law, alpha) if found.tails else law(alpha)
    limits = Limits(np.inf, limit, alpha)
    unscaled = Scaling(np.zeros(len(found.columns)))
    return Monitor(found.columns, unscaled, model, limits, found.names)


def tails_of(found: "Relations", fitted: Block) -> Tails:
    """The tail of Q, from a sample of the fitted rows that is grown to the size of new rows."""
    model = ResidualModel(found)
    law = model.law(len(found))
    q = model.measure(fitted.floats(), Limits(np.inf, np.inf, 0.0)).q
    return Tails.of(q[None] * law.mean / law.dof, frequencies(fitted))


@dataclass(frozen=True)
class ResidualModel:
    """Measures rows by the residuals of some relations."""

    found: "Relations"

    def law(self, count: int) -> QuadraticForm:
        """The law of Q in a new row for so many equations: Hotelling's, with fitted terms."""
        n = self.found.n
        terms = max(len(relation.terms) for relation in self.found)
        spare = max(n - count - terms, 1)
        growth = (n - 1) / spare * (1 + terms / n)
        return QuadraticForm(count * growth, count, spare)

    def measure(self, rows: Floats, limits: Limits) -> Measured:
        found = self.found
        reads = found._matrix != 0
        missing = np.isnan(rows) & reads.any(axis=0)
        rows = np.nan_to_num(rows)
        residuals = found._residuals_of(rows)
        residuals[np.abs(residuals) <= NEGLIGIBLE * found._sizes_of(rows)] = 0.0

        q, blame = _judged(residuals @ self._whitening, found._matrix.T @ self._whitening)
        for pattern, own in by_pattern(missing):
            q[own], blame[own] = self._despite(pattern, residuals[own], limits)
        sizes = np.where(missing @ reads.T, np.nan, residuals / self._deviations)
        return Measured(0 * q, q, blame, missing, sizes)

    @cached_property
    def _deviations(self) -> Floats:
        return column_norms(self.found._root)

    @cached_property
    def _whitening(self) -> Floats:
        whitening: Floats = solve_triangular(self.found._root, np.eye(len(self.found)))
        return whitening

    def _despite(self, missing: Mask, residuals: Floats, limits: Limits) -> tuple[Floats, Floats]:
        """`_judged` by the combinations of the equations in which the missing readings cancel."""
        matrix = self.found._matrix / self._deviations[:, None]
        unread = matrix[:, missing]
        combinations = null_space((unread / column_norms(unread)).T)
        if not combinations.size:
            return np.full(len(residuals), np.nan), np.zeros((len(residuals), len(missing)))
        root = triangle_of(self.found._root / self._deviations @ combinations)
        whitening = combinations @ np.linalg.inv(root)
        signatures = matrix.T @ whitening
        signatures[missing] = 0.0
        q, blame = _judged(residuals / self._deviations @ whitening, signatures)
        allowance = limits.q / self.law(len(root)).limit(limits.alpha)
        return q * allowance, blame


def _judged(whitened: Floats, signatures: Floats) -> tuple[Floats, Floats]:
    """Q, and the odds that each column alone is at fault.

    `whitened` are (n, r) residuals, and `signatures` (m, r) what each column's bias does to them.
    """
    whitened = whitened.clip(-LARGEST, LARGEST)
    sizes = column_norms(signatures.T)
    gains = np.square(whitened @ (signatures.T / nonzero(sizes)))
    best = gains.max(axis=1, keepdims=True)
    # A gain is twice the logarithm of a likelihood ratio.
    odds = np.exp((gains - best) / (2 * (1 + _COEFFICIENT_VARIANCE * best)))
    odds[:, sizes == 0] = 0.0
    return np.square(whitened).sum(axis=1), odds
