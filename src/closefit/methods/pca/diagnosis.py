"""Which rows are odd under a model, and which columns make them so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from closefit import arguments
from closefit.display.document import Document, Grid
from closefit.display.numbers import number
from closefit.display.wording import MOST_ROWS, first_of
from closefit.errors import counted
from closefit.methods.result import Result
from closefit.sources import no_rows
from closefit.types import Data, Floats, Mask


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
        from closefit.methods.pca.odd_rows import diagnosis_chart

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


def verdict(odd: int, rows: int, found: Any) -> str:
    """How many rows are out, and by the limits of a `Diagnosis` or a `Monitor`."""
    return (
        f"{odd:,} of {rows:,} rows are out (T² above {number(found.t2_limit, 4)} or Q above "
        f"{number(found.q_limit, 4)}), at a false alarm rate of {number(100 * found.alpha)}%."
    )
