"""Judges rows against a model: their two distances, the limits, and the columns to blame."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.methods.limits import q_limit, t2_limit
from closefit.methods.pca.diagnosis import Diagnosis
from closefit.sources import Block, Source, no_rows
from closefit.sources.labels import labels_in, with_labels
from closefit.types import EPSILON, Array, Floats

if TYPE_CHECKING:
    from closefit.methods.pca.result import PCA

_TEXTBOOK_UP_TO = 1.05
"""New rows have larger residuals than fitted ones. Q's limit follows once that passes 5%."""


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
        widening = max(growth / _TEXTBOOK_UP_TO, 1)
        self.q_limit = max(q_limit(left, each) / correction * widening, rounding)
        self.leaves_residuals = k < len(model.columns)

    def __call__(self, block: Block) -> Diagnosis:
        model = self.model
        rows = model._analysed(block)
        scores = rows @ model.components.T
        residuals = rows - scores @ model.components if self.leaves_residuals else 0 * rows
        t2 = np.square(scores * model.whitening).sum(axis=1)
        t2[np.isnan(rows[:, 0])] = np.nan  # also where no component was kept
        q = np.square(residuals).sum(axis=1)
        # A column's blame is how far mending it alone would bring down T²/limit + Q/limit.
        within = scores / (model.variances * self.t2_limit) @ model.components
        pulls = within + residuals / self.q_limit
        blame = np.square(pulls / np.sqrt(self._curvature))
        totals = blame.sum(axis=1, keepdims=True)
        shares = blame / np.where(totals == 0, 1.0, totals)
        return Diagnosis(model.columns, t2, q, shares, self.t2_limit, self.q_limit, self.alpha)

    @cached_property
    def _curvature(self) -> Array:
        model = self.model
        squares = np.square(model.components)
        outside = np.maximum(1 - squares.sum(axis=0), EPSILON) if self.leaves_residuals else 0.0
        curvature = 1 / (model.variances * self.t2_limit) @ squares + outside / self.q_limit
        return np.where(curvature > 0, curvature, 1.0)


class Alarm(NamedTuple):
    """An odd row: its position from 0, its first label, its distances and the columns to blame."""

    row: int
    label: object
    t2: float
    q: float
    columns: dict[str, float]


class Alarms:
    """Yields each `Alarm`, and counts the `rows` and the `empty` ones. `monitor` has the limits."""

    def __init__(self, monitor: Monitor, source: Source) -> None:
        self.monitor, self.rows, self.empty = monitor, 0, 0
        self._rows = with_labels(source, *source.schema.labels[:1] or [None])

    def __iter__(self) -> Iterator[Alarm]:
        self.rows = self.empty = 0
        for block in self._rows.blocks():
            found = self.monitor(block)
            self.rows += len(block)
            self.empty += int(np.isnan(found.q).sum())
            odd = np.flatnonzero(found.outliers)
            for i, label in zip(odd.tolist(), labels_in(block.take(odd)), strict=True):
                yield Alarm(int(block.numbers[i]), label, found.t2[i], found.q[i], found.blamed(i))
        if not self.rows:
            raise no_rows()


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
