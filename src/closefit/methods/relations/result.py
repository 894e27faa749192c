"""Equations between columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

from closefit.display.document import Document, Grid, Report
from closefit.errors import counted, listing
from closefit.methods.relations.summary import judged, summary, verdict
from closefit.methods.result import Result
from closefit.sources import Source
from closefit.types import Data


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
        return Document(judged(self), [])


@dataclass(frozen=True, repr=False, eq=False)
class Relations(Result, Sequence[Relation], kind="Relations"):
    """A sequence of independent relations, the tightest first.

    Attributes:
        relations: The same, as a tuple.
        columns: The columns that were searched.
        n: The number of rows, or their total weight.
        dropped: The rows left out for a gap.
        tolerance: The tightness below which a combination counts.
        nearest: The tightness of the best combination that does not count; NaN if there is none.
        too_few_rows: Whether chance alone could meet the tolerance. Then only the relations
            that are tighter than chance allows are listed.
    """

    relations: tuple[Relation, ...]
    columns: tuple[str, ...]
    n: float
    dropped: int
    tolerance: float
    nearest: float
    too_few_rows: bool

    def __len__(self) -> int:
        return len(self.relations)

    def __iter__(self) -> Iterator[Relation]:
        return iter(self.relations)

    @overload
    def __getitem__(self, index: int) -> Relation: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Relation]: ...
    def __getitem__(self, index: int | slice) -> Relation | Sequence[Relation]:
        return self.relations[index]

    def plot(self) -> Any:
        """The chart of each relation's tightness."""
        from closefit.methods.relations.charts import tightness_chart

        return tightness_chart(self)

    def _summary(self) -> Document:
        return summary(self)

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        count = counted(len(self), "independent equation") if self else "no equation"
        report = summary(self).report([self.plot()], f"The rows obey {count}.")
        table = [[r.target, listing(list(r.coefficients), 6), verdict(r)] for r in self[:200]]
        report.tables += [Grid(["solved for", "in terms of", "how well"], table, "Relations", 3)]
        return report
