"""Judges rows against a model, and blames columns.

The distances are Hotelling's T² and the Q of Jackson and Mudholkar (1979). A column's blame is its
reconstruction-based contribution (Alcala and Qin, 2009).
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from closefit.engine import nonzero
from closefit.errors import ClosefitError, option
from closefit.inference.filling import Filler
from closefit.inference.limits import QuadraticForm, t2_limit
from closefit.sources import Block
from closefit.types import EPSILON, Array, Floats, Mask
from ..monitoring.diagnosis import Diagnosis
from .few_rows import q_limit_of_few_rows

if TYPE_CHECKING:
    from .result import PCA

_TEXTBOOK_UP_TO = 1.05
"""New rows have larger residuals than fitted ones. Q's limit follows once that passes 5%."""


class ComponentMonitor:
    def __init__(self, model: "PCA", alpha: float, training: bool) -> None:
        # A component without variance has no scale for T², so it counts toward Q.
        self.model = model = model.first(int(np.count_nonzero(model.variances)))
        self._left = left = _variances_left(model)
        k, n = model.k, model.n
        if n <= k + 1 and k < len(model.columns):
            raise ClosefitError(
                f"{k} components fit {n:g} rows exactly, so no row can be judged against them. "
                f"Fit fewer, as with {option('k', 'auto')}."
            )
        self.alpha, each = alpha, alpha / 2 if k and left.any() else alpha
        correction = (n - model.ddof) / (n - 1) if n > 1 else 1.0  # the laws are for n − 1
        self.t2_limit = t2_limit(k, n, each, training=training) * correction
        sizes = np.abs(model.mean / model.scale).sum() + 100 * np.sqrt(model.total_variance)
        rounding = max((10 * EPSILON * sizes) ** 2, np.finfo(float).tiny)
        self.q_limit = max(_q_limit(model, left, each, training) / correction, rounding)
        self.leaves_residuals = k < len(model.columns)

    def __call__(self, block: Block) -> Diagnosis:
        model = self.model
        rows = model._scaling(block)
        rows.clip(-1e100, 1e100, out=rows)  # so that squares stay finite
        rows = self._law.fill(rows) if (gaps := np.isnan(rows)).any() else rows
        scores = rows @ model.components.T
        residuals = rows - scores @ model.components if self.leaves_residuals else 0 * rows
        t2, q = np.vecdot(white := scores * model.whitening, white), np.vecdot(residuals, residuals)
        # A column's blame is how far mending it alone would bring down T²/limit + Q/limit.
        within = scores / (model.variances * self.t2_limit) @ model.components
        pulls = within + residuals / self.q_limit
        index = t2 / self.t2_limit + q / self.q_limit
        shares = _shares(pulls, self._curvature, index)
        limits = self.t2_limit, self.q_limit, self.alpha
        if not gaps.any():
            return Diagnosis(model.columns, t2, q, shares, *limits)
        at = np.flatnonzero(gaps.any(axis=1))
        _, firsts, which = np.unique(
            np.packbits(gaps[at], axis=1), axis=0, return_index=True, return_inverse=True
        )
        factors = np.array([self._allowance(pattern) for pattern in gaps[at[firsts]]])
        which = which.ravel()
        t2[at], q[at] = [t2[at], q[at]] * factors[which].T
        odd = (t2[at] > self.t2_limit) | (q[at] > self.q_limit)
        for pattern in np.unique(which[odd]):
            own = at[odd & (which == pattern)]
            shares[own] = self._shares_despite(gaps[own[0]], pulls[own], index[own])
        return Diagnosis(model.columns, t2, q, shares, *limits, gaps.sum(axis=0))

    def _shares_despite(self, gaps: Mask, pulls: Floats, index: Floats) -> Floats:
        """A fill follows a wrong cell, so each column is mended with the gaps free to move too."""
        model, at = self.model, np.flatnonzero(gaps)
        weights = 1 / (model.variances * self.t2_limit) - self.leaves_residuals / self.q_limit
        coupling = model.components[:, at].T * weights @ model.components
        coupling[np.arange(len(at)), at] += self.leaves_residuals / self.q_limit
        inverse = np.linalg.pinv(coupling[:, at], hermitian=True)
        steps, gained = inverse @ coupling, np.vecdot(pulls[:, at] @ inverse, pulls[:, at])
        curvature = self._curvature - np.vecdot(coupling.T, steps.T)
        tells = ~gaps & (curvature > 1e-9 * self._curvature)
        left = (pulls - pulls[:, at] @ steps) * tells
        return _shares(left, np.where(tells, curvature, 1.0), index - gained)

    def _allowance(self, gaps: Mask) -> tuple[float, float]:
        """What T² and Q are multiplied by, as filled gaps agree with the model and lower both."""
        model, at = self.model, np.flatnonzero(gaps)
        if len(gaps) - len(at) < min(model.k + 1, len(gaps) / 2):
            return np.nan, np.nan
        axes, law = model.components[:, at], self._law
        within, outside = axes.T / model.variances @ axes, np.eye(len(at)) - axes.T @ axes
        unknown = law.uncertainty(at)  # the covariance that the fills lack
        t2 = self._shortfall(np.ones(model.k), unknown @ within, unknown @ within)
        if not law.is_whole:  # nothing is known of where the residuals lie
            share = (len(gaps) - len(at) - model.k) / max(len(gaps) - model.k, 1)
            whole = np.full(2, self._residual_dof)
            return t2, self._ratio_of_limits(whole, share * whole)
        left, others = law.variances[model.k :], law.components[model.k :, at]
        return t2, self._shortfall(left, unknown @ outside, unknown @ (others.T * left @ others))

    @cached_property
    def _residual_dof(self) -> float:
        """How many independent terms Q has in effect: few, where the noise is smooth."""
        model, left = self.model, self._left
        most, shares = max(len(model.columns) - model.k, 1), left / (left.sum() or 1.0)
        return float(1 / max(shares @ shares - 1 / (model.n - model.k), 1 / most))

    @cached_property
    def _law(self) -> Filler:
        """The model's own, with the noise as strong as it is along the directions that have it."""
        law, spare = self.model._filler, max(len(self.model.columns) - self.model.k, 1)
        return replace(law, noise=law.noise * spare / self._residual_dof)

    def _shortfall(self, variances: Floats, lost: Floats, overlap: Floats) -> float:
        """The ratio of the limits of a sum of squares, whole and with a part lost (Box, 1954)."""
        whole = np.array([variances.sum(), variances @ variances])
        rest = whole - [lost.trace(), 2 * overlap.trace() - np.sum(lost * lost.T)]
        return self._ratio_of_limits(whole, rest)

    def _ratio_of_limits(self, whole: Floats, rest: Floats) -> float:
        """For two sums of squares, from the sums of their variances and of the squares of those."""
        if not (rest > 1e-6 * whole).all():
            return 1.0
        before, after = (QuadraticForm(first, first**2 / second) for first, second in (whole, rest))
        return before.limit(self.alpha / 2) / after.limit(self.alpha / 2)

    @cached_property
    def _curvature(self) -> Array:
        model = self.model
        squares = np.square(model.components)
        outside = np.maximum(1 - squares.sum(axis=0), EPSILON) if self.leaves_residuals else 0.0
        curvature = 1 / (model.variances * self.t2_limit) @ squares + outside / self.q_limit
        return np.where(curvature > 0, curvature, 1.0)


def _shares(pulls: Floats, curvature: Floats, index: Floats) -> Floats:
    """Blame counts for more where little is then left, so a gross error does not taint its kin."""
    blame: Floats = pulls / np.sqrt(curvature)
    blame *= blame
    left = index[:, None] + 1 - blame
    blame /= np.maximum(left, 1, out=left)
    blame /= nonzero(blame.sum(axis=1, keepdims=True))
    return blame


def _q_limit(model: "PCA", left: Floats, alpha: float, training: bool) -> float:
    k, n = model.k, int(model.n)
    if n < 5 * len(model.columns) and n > k + 3 and model.route in ("scatter", "dual"):
        # A scale that was estimated makes a new row look larger still.
        growth = (n - 1) / (n - 3) if model.scaled and not training else 1.0
        return growth * q_limit_of_few_rows(model.all_variances, k, n, alpha, training=training)
    growth = 1.0 if training else (n + 1) / n * ((n - 1) / max(n - k - 1, 1)) ** 2
    return QuadraticForm.of(left).limit(alpha) * max(growth / _TEXTBOOK_UP_TO, 1)


def _variances_left(model: "PCA") -> Floats:
    """The dropped variances. Where only their sum is known, a power law on from the last kept."""
    if model.route not in ("iterative", "learned"):
        return model.dropped_variances
    found, last = model.dropped_variances, model.variances[-1] if model.k else model.total_variance
    rest = model.total_variance - model.variances.sum() - found.sum()
    start = max(model.k + len(found), 1)
    ranks = np.arange(start + 1, min(model.n, len(model.columns)) + 1) / start
    if rest <= 1e-13 * model.total_variance or not len(ranks):
        return found
    low, high = 0.0, 60.0
    for _ in range(40):
        power = (low + high) / 2
        tail = ranks**-power
        low, high = (power, high) if last * tail.sum() > rest else (low, power)
    return np.concatenate([found, tail * rest / tail.sum()])
