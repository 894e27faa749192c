"""Which rows are odd under a model, and which columns make them so.

The distances are Hotelling's T² and the Q of Jackson and Mudholkar (1979). A column's blame is its
reconstruction-based contribution (Alcala and Qin, 2009).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from closefit import arguments
from closefit.display import MOST_ROWS, Document, Grid, first_of, number
from closefit.errors import ClosefitError, counted, option
from closefit.sources import Block, Source, labels_in, no_rows, with_labels
from closefit.types import EPSILON, Array, Data, Floats, Mask
from ..limits import q_limit, t2_limit
from ..result import Result

if TYPE_CHECKING:
    from .result import PCA

_TEXTBOOK_UP_TO = 1.05
"""New rows have larger residuals than fitted ones. Q's limit follows once that passes 5%."""


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Result, kind="Diagnosis"):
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

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The diagnoses of consecutive blocks as one."""
        if not parts:
            raise no_rows()
        return replace(
            parts[0],
            t2=np.concatenate([part.t2 for part in parts]),
            q=np.concatenate([part.q for part in parts]),
            contributions=np.concatenate([part.contributions for part in parts]),
        )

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
        count = len(self.q)
        row = arguments.whole_number(
            "row", row, -count, count - 1, f" with {counted(count, 'row')}"
        )
        shares = self.contributions[row]
        order = np.argsort(-shares, kind="stable")[: arguments.whole_number("most", most, 1)]
        return {self.columns[j]: float(shares[j]) for j in order if 3 * shares[j] >= shares.max()}

    def plot(self, labels: Data = None) -> Any:
        """The chart of T² against Q, with their limits."""
        from .charts import diagnosis_chart

        return diagnosis_chart(self, labels)

    def _summary(self) -> Document:
        odd = np.flatnonzero(self.outliers)
        worst = odd[np.argsort(-self.excess[odd], kind="stable")][: MOST_ROWS // 2]
        rows = [
            [str(i), blame(self.blamed(i)), number(self.t2[i], 4), number(self.q[i], 4)]
            for i in worst
        ]
        caption = first_of("The oddest first", len(rows), len(odd))
        table = Grid(["row, from 0", "columns behind it", "T²", "Q"], rows, caption, words=2)
        return Document(verdict(len(odd), len(self.t2), self), [table] if rows else [])


def blame(shares: dict[str, float]) -> str:
    """The columns behind an odd row."""
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items())


class Monitor:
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
        self._rows = with_labels(source, *source.schema.all_labels[:1] or [None])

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


def verdict(odd: int, rows: int, found: Diagnosis | Monitor) -> str:
    """How many rows are out, and by which limits."""
    return (
        f"{odd:,} of {rows:,} rows are out (T² above {number(found.t2_limit, 4)} or Q above "
        f"{number(found.q_limit, 4)}), at a false alarm rate of {number(100 * found.alpha)}%."
    )
