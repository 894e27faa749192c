"""Which rows are odd under a model, and which columns make them so."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.methods.limits import q_limit, t2_limit
from closefit.methods.result import Result
from closefit.sources import Block
from closefit.types import EPSILON, Array, Floats, Mask

if TYPE_CHECKING:
    from closefit.methods.pca.model import PCA

_TEXTBOOK_UP_TO = 1.05
"""New rows have larger residuals than fitted ones. Q's limit follows once that passes 5%."""


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Result):
    """Each row's two distances from a model. A row with no cell has NaN, and is not flagged.

    Attributes:
        columns: The names of the m columns.
        t2: (n,) Hotelling's T²: the squared distance within the components, in their own units.
        q: (n,) The squared distance from the components.
        contributions: (n, m) Each column's share of the blame; a row sums to 1.
        t2_limit: A normal row passes it with probability alpha / 2.
        q_limit: Likewise.
        alpha: The overall rate of false alarms.
    """

    columns: tuple[str, ...]
    t2: Floats
    q: Floats
    contributions: Floats
    t2_limit: float
    q_limit: float
    alpha: float

    derived = ("outliers",)

    @property
    def outliers(self) -> Mask:
        """(n,) Which rows are beyond either limit."""
        return (self.t2 > self.t2_limit) | (self.q > self.q_limit)

    @property
    def excess(self) -> Floats:
        """(n,) Each row's larger statistic, as a multiple of its limit."""
        return np.maximum(self.t2 / self.t2_limit, self.q / self.q_limit)

    def blamed(self, row: int, most: int = 3) -> dict[str, float]:
        """The columns behind a row, with their shares: the first, and any with a third as much."""
        shares = self.contributions[row]
        order = np.argsort(-shares, kind="stable")[:most]
        return {self.columns[j]: float(shares[j]) for j in order if 3 * shares[j] >= shares.max()}


class Monitor:
    """Judges blocks of rows against one model."""

    def __init__(self, model: "PCA", alpha: float, training: bool) -> None:
        # A component without variance has no scale for T², so it counts toward Q.
        self.model = model = model.first(int(np.count_nonzero(model.variances)))
        k, n, left = model.k, model.n, _variances_left(model)
        if n <= k + 1 and k < len(model.columns):
            raise ClosefitError(
                f"{k} components fit {n:g} rows exactly, so no row can be judged against them. "
                f"Fit fewer, as with {option('k', 'auto')}."
            )
        self.alpha, each = alpha, alpha / 2 if k and left.any() else alpha
        correction = (n - model.ddof) / (n - 1) if n > 1 else 1.0  # the laws are for n − 1
        self.t2_limit = t2_limit(k, n, each, training=training) * correction
        growth = 1.0 if training else (n + 1) / n * ((n - 1) / max(n - k - 1, 1)) ** 2
        sizes = np.abs(model.mean / model.scale).sum() + 100 * np.sqrt(model.total_variance)
        rounding = max((10 * EPSILON * sizes) ** 2, np.finfo(float).tiny)
        self.q_limit = max(
            q_limit(left, each) / correction * max(growth / _TEXTBOOK_UP_TO, 1), rounding
        )

    def __call__(self, block: Block) -> Diagnosis:
        """The diagnosis of one block."""
        model = self.model
        rows = model.analysed(block)
        scores = rows @ model.components.T
        residuals = (rows - scores @ model.components) * (model.k < len(model.columns))
        t2 = np.square(scores * model.whitening).sum(axis=1) + 0 * rows[:, 0]
        q = np.square(residuals).sum(axis=1)
        # A column's blame is how far mending it alone would bring down T²/limit + Q/limit.
        pulls = (
            scores / (model.variances * self.t2_limit) @ model.components + residuals / self.q_limit
        )
        blame = np.square(pulls / np.sqrt(self._stiffness))
        totals = blame.sum(axis=1, keepdims=True)
        shares = blame / np.where(totals == 0, 1.0, totals)
        return Diagnosis(model.columns, t2, q, shares, self.t2_limit, self.q_limit, self.alpha)

    @cached_property
    def _stiffness(self) -> Array:
        model = self.model
        squares = np.square(model.components)
        outside = np.maximum(1 - squares.sum(axis=0), EPSILON) * (model.k < len(model.columns))
        stiffness = 1 / (model.variances * self.t2_limit) @ squares + outside / self.q_limit
        return np.where(stiffness > 0, stiffness, 1.0)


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
        tail = ranks ** -((low + high) / 2)
        low, high = (
            ((low + high) / 2, high) if last * tail.sum() > rest else (low, (low + high) / 2)
        )
    return np.concatenate([found, tail * rest / tail.sum()])
