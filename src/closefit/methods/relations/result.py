"""Equations between columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

from closefit.display.document import Document, Equations, Grid, Part, Report
from closefit.display.numbers import number, signed_sum, with_error
from closefit.display.wording import MOST_ROWS, left_out, size
from closefit.errors import counted, listing, option
from closefit.sources import Source
from closefit.types import Data
from ..result import Result


@dataclass(frozen=True, repr=False, eq=False)
class Relation(Result, kind="Relation"):
    """target = Σ coefficient · column + intercept, in the data's units.

    Attributes:
        target: The column that the equation is solved for.
        coefficients: By column name. Empty where the target is constant.
        std_errors: Of the coefficients, by column name.
        intercept: The constant term.
        intercept_error: Its standard error.
        residual_sd: The standard deviation of the target less the right-hand side.
        tightness: The same for the standardised columns and a unit combination of them.
        exact: Whether the equation holds to the last stored digit.
    """

    target: str
    coefficients: Mapping[str, float]
    std_errors: Mapping[str, float]
    intercept: float
    intercept_error: float
    residual_sd: float
    tightness: float
    exact: bool

    derived = ("constant",)

    @property
    def constant(self) -> bool:
        """Whether the equation says only that the target never changes."""
        return not self.coefficients

    def _summary(self) -> Document:
        return Document(_judged(self), [])


@dataclass(frozen=True, repr=False, eq=False)
class Relations(Result, Sequence[Relation], kind="Relations"):
    """A sequence of independent relations, the tightest first.

    Attributes:
        relations: The same, as a tuple.
        columns: The columns that were searched.
        n: The number of rows, with those that a weight counts again.
        dropped: The rows left out for a gap.
        tolerance: The tightness below which a combination counts.
        nearest: The tightness of the best combination that does not count; NaN if there is none.
        too_few_rows: Whether chance alone could meet the tolerance. Then only the relations
            that are tighter than chance allows are listed.
        notes: What was guessed or left out in reading the data.
    """

    relations: tuple[Relation, ...]
    columns: tuple[str, ...]
    n: float
    dropped: int
    tolerance: float
    nearest: float
    too_few_rows: bool
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.relations)

    @overload
    def __getitem__(self, index: int) -> Relation: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Relation]: ...
    def __getitem__(self, index: int | slice) -> Relation | Sequence[Relation]:
        return self.relations[index]

    def plot(self) -> Any:
        """The chart of each relation's tightness."""
        from .charts import tightness_chart

        return tightness_chart(self)

    def _summary(self) -> Document:
        parts: list[Part] = [*left_out(self.dropped)]
        if self:
            parts.append(Equations([_judged(r) for r in self[:MOST_ROWS]]))
        if len(self) > MOST_ROWS:
            parts.append(f"These are the tightest {MOST_ROWS}.")
        if not all(relation.exact for relation in self):
            parts.append("In brackets: the standard error, in units of the last digit shown.")
        count = counted(len(self), "relation") if self else "No relation"
        return Document(
            f"{count} among {size(self.n, len(self.columns))}", [*parts, *_remarks(self)]
        )

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        count = counted(len(self), "independent equation") if self else "no equation"
        report = self._summary().report([self.plot()], f"The rows obey {count}.")
        table = [[r.target, listing(list(r.coefficients), 6), _verdict(r)] for r in self[:200]]
        report.tables += [Grid(["solved for", "in terms of", "how well"], table, "Relations", 3)]
        return report


def equation(relation: Relation) -> str:
    """Such as power = 2.00(1)·T + 39.9(2)·flow + 0.3(4)."""
    terms = []
    for name, coefficient in relation.coefficients.items():
        shown = with_error(coefficient, relation.std_errors[name])
        terms.append(shown[:-1] + name if shown in ("1", "-1") else f"{shown}·{name}")
    if relation.intercept or not terms:
        terms.append(with_error(relation.intercept, relation.intercept_error))
    return f"{relation.target} = {signed_sum(terms)}"


def _verdict(relation: Relation) -> str:
    if relation.exact:
        return "constant" if relation.constant else "exact"
    residual, tightness = number(relation.residual_sd, 3), number(relation.tightness, 2)
    return f"residual SD {residual}, tightness {tightness}"


def _judged(relation: Relation) -> str:
    return f"{equation(relation)}   [{_verdict(relation)}]"


def _remarks(found: Relations) -> list[str]:
    """Why there are no more."""
    if found.too_few_rows:
        return [
            "There are too few rows to tell: with so few, unrelated columns can seem to obey "
            f"an equation. Add rows, or choose fewer columns with {option('columns', '…')}."
        ]
    if math.isnan(found.nearest):
        return []
    return [
        f"The nearest {'other combination' if found else 'combination'} has a tightness of "
        f"{number(found.nearest, 2)}, against a tolerance of {number(found.tolerance)}."
    ]
