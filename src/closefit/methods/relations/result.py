"""Equations between columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import numpy as np

from closefit.display.document import Document, Equations, Grid, Part, Report
from closefit.display.numbers import number
from closefit.display.wording import MOST_ROWS, left_out, size
from closefit.errors import ClosefitError, counted, listing, option, row_name
from closefit.files.layout.finding import distinct_names
from closefit.inputs import apply_to_rows
from closefit.saving.records import Saved
from closefit.sources import Block, RowOutput, Source
from closefit.types import ContainerT, Data, Floats, Numbers
from ..applying import Applying, Wanted
from ..monitoring.watching import Watching
from ..reporting import Reporting
from ..result import Result
from .forms import BRACKETS, equation
from .monitor import RelationMonitor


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
        logarithmic: True if it is between logarithms, so that the coefficients are powers.
        simple: The equation in whole numbers or simple fractions, if it is close to one.
    """

    target: str
    coefficients: Mapping[str, float]
    std_errors: Mapping[str, float]
    intercept: float
    intercept_error: float
    residual_sd: float
    tightness: float
    exact: bool
    logarithmic: bool | None = None
    simple: str | None = None

    derived = ("constant",)

    @property
    def terms(self) -> tuple[str, ...]:
        """The target, and the other columns."""
        return self.target, *self.coefficients

    @property
    def constant(self) -> bool:
        """Whether the equation says only that the target never changes."""
        return not self.coefficients

    def _summary(self) -> Document:
        return Document(_judged(self), [])


@dataclass(frozen=True)
class BadCell(Saved, kind="BadCell"):
    """A row that breaks an equation by far more than its noise.

    Attributes:
        row: Its position, from 0.
        label: Its id, or else its first label, if it has one.
        columns: The likely column, or those that cannot be told apart.
    """

    row: int
    label: str | None
    columns: tuple[str, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Relations(Applying, Watching, Reporting, Sequence[Relation], kind="Relations"):
    """A sequence of independent relations, the tightest first.

    Attributes:
        relations: The same, as a tuple.
        columns: The columns that were searched.
        n: The number of rows fitted, with those that a weight counts again.
        dropped: The rows left out for a gap.
        tolerance: The tightness below which a combination counts, or the middle of the gap.
        nearest: The tightness of the best combination that does not count; NaN if there is none.
        too_few_rows: Whether chance alone could meet the tolerance. Then only the relations
            that are tighter than chance allows are listed.
        rule: What decided their number: "tolerance", a "gap", or the stated "errors".
        error_sd: The error of each column in a noisy relation, as stated or estimated. Columns that
            always stand together share theirs out by spread or by size.
        residual_root: (r, r) A triangular root of the residuals' covariance.
        bad_cells: The first 100 of the rows that were left out for one.
        bad_rows: How many those are.
        power_law: One that holds, where no linear equation does.
        preprocess: The steps that were taken first, if any.
        raw_columns: The columns that those read.
        notes: What was guessed or left out in reading the data.

    Raises:
        ClosefitError: From `residuals` and the checks, if no relation was found.

    Examples:
        >>> a, b = np.random.default_rng(0).normal(size=(2, 50))
        >>> cf.relations(np.c_[a, b, a + b]).residuals([[1, 2, 3.5]]).round(6).tolist()
        [[0.5]]
    """

    relations: tuple[Relation, ...]
    columns: tuple[str, ...]
    n: float
    dropped: int
    tolerance: float
    nearest: float
    too_few_rows: bool
    rule: str = "tolerance"
    error_sd: Mapping[str, float] | None = None
    residual_root: Floats | None = field(default=None, repr=False)
    bad_cells: tuple[BadCell, ...] = ()
    bad_rows: int = 0
    power_law: str | None = None
    preprocess: tuple[str, ...] | None = None
    raw_columns: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.relations)

    @overload
    def __getitem__(self, index: int) -> Relation: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Relation]: ...
    def __getitem__(self, index: int | slice) -> Relation | Sequence[Relation]:
        return self.relations[index]

    @property
    def names(self) -> tuple[str, ...]:
        """Each equation's target, with a number where several have the same."""
        return tuple(distinct_names([relation.target for relation in self]))

    @overload
    def residuals(self, data: ContainerT) -> ContainerT: ...
    @overload
    def residuals(self, data: object) -> Numbers: ...
    def residuals(self, data: Data) -> Data:
        """(n, r) Each equation's target less its right-hand side, or NaN if it reads a gap."""
        return apply_to_rows(self._residual_output(), data)

    def _applied(self, wanted: Wanted, rows: Source) -> RowOutput:
        return self._residual_output()

    def _residual_output(self) -> RowOutput:
        if not self:
            raise ClosefitError("no relation was found, so there is no residual.")

        def residuals(block: Block) -> Floats:
            block = block.dense()
            gaps, found = block.gaps(), self._residuals_of(np.nan_to_num(block.floats()))
            return np.where(gaps @ (self._matrix.T != 0), np.nan, found) if gaps.any() else found

        names = [f"residual_{name}" for name in self.names]
        return self._steps.before(RowOutput(self.columns, residuals, names))

    def _monitor(self, alpha: float, training: bool) -> RelationMonitor:
        return RelationMonitor(self, alpha)

    @cached_property
    def _matrix(self) -> Floats:
        """(r, m) Times a row, less the intercepts, it gives the residuals."""
        matrix, place = (
            np.zeros((len(self), len(self.columns))),
            {n: j for j, n in enumerate(self.columns)},
        )
        for row, relation in zip(matrix, self, strict=True):
            row[[place[name] for name in relation.terms]] = (
                1,
                *np.negative([*relation.coefficients.values()]),
            )
        return matrix

    @cached_property
    def _intercepts(self) -> Floats:
        return np.array([relation.intercept for relation in self])

    def _residuals_of(self, values: Floats) -> Floats:
        return values @ self._matrix.T - self._intercepts

    def _sizes_of(self, values: Floats) -> Floats:
        """Each equation's terms, summed without their signs."""
        sizes: Floats = np.abs(values) @ np.abs(self._matrix.T)
        return sizes

    @property
    def _root(self) -> Floats:
        """Without `residual_root`, the residuals are taken as independent."""
        if self.residual_root is not None:
            return self.residual_root
        return np.diag([r.residual_sd or 1e-12 * max(abs(r.intercept), 1) for r in self])

    def plot(self) -> Any:
        """The chart of each relation's tightness."""
        from .charts import tightness_chart

        return tightness_chart(self)

    def _summary(self) -> Document:
        parts: list[Part] = [
            *self._steps.account(),
            *left_out(self.dropped),
            *_about_bad_cells(self),
        ]
        if self:
            parts.append(Equations([line for r in self[:MOST_ROWS] for line in _lines(r)]))
        if len(self) > MOST_ROWS:
            parts.append(f"These are the tightest {MOST_ROWS}.")
        if not all(relation.exact for relation in self):
            parts.append(BRACKETS)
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


def _verdict(relation: Relation) -> str:
    if relation.exact:
        return "constant" if relation.constant else "exact"
    residual, tightness = number(relation.residual_sd, 3), number(relation.tightness, 2)
    return f"residual SD {residual}, tightness {tightness}"


def _judged(relation: Relation) -> str:
    return f"{equation(relation)}   [{_verdict(relation)}]"


def _lines(relation: Relation) -> list[str]:
    """The simple form first, if there is one."""
    if relation.simple in (None, equation(relation)):
        return [_judged(relation)]
    return [str(relation.simple), f"    fitted: {_judged(relation)}"]


def _about_bad_cells(found: Relations) -> list[str]:
    cells = [
        f"{row_name(c.row, c.label)}, in {' or '.join(c.columns[:4])}" for c in found.bad_cells[:8]
    ]
    more = f"; and {found.bad_rows - len(cells):,} more" * (found.bad_rows > len(cells))
    count = counted(found.bad_rows, "row")
    return [f"Left out for a bad cell, {count}: {'; '.join(cells)}{more}."] if cells else []


def _remarks(found: Relations) -> list[str]:
    """Why there are no more."""
    if found.too_few_rows:
        return [
            "There are too few rows to tell: with so few, unrelated columns can seem to obey "
            f"an equation. Add rows, or choose fewer columns with {option('columns', '…')}."
        ]
    other = "other " * bool(found)
    nearest = f"The nearest {other}combination has a tightness of {number(found.nearest, 2)}."
    remarks = [_rule(found) + f" {nearest}" * (not math.isnan(found.nearest))]
    loosest = found[-1].tightness if found else 0.0
    if found.rule == "tolerance" and found.nearest < 1.5 * loosest:
        remarks[0] += f" With no gap there, the count is uncertain: give {option('error_sd', '…')}."
    if (times := _excess_over_errors(found)) > 2:
        remarks.append(f"A residual is {number(times, 2)} times what its columns' errors explain.")
    if found.power_law:
        remarks.append(f"A power law holds: {found.power_law}. Use {option('preprocess', 'log')}.")
    return remarks


def _rule(found: Relations) -> str:
    if found.rule == "tolerance":
        return f"Counted by the tolerance: a tightness below {number(found.tolerance)}."
    if found.rule == "errors":
        return "Counted by the stated errors: all that those explain."
    return "Counted by a clear gap: for the columns' errors, these hold far better than any other."


def _excess_over_errors(found: Relations) -> float:
    errors = [(found.error_sd or {}).get(name, math.nan) for name in found.columns]
    explained = np.sqrt(
        np.where(found._matrix, found._matrix * errors, 0.0) ** 2 @ np.ones(len(errors))
    )
    ratios = [r.residual_sd / sd for r, sd in zip(found, explained, strict=True) if sd > 0]
    return float(max(ratios, default=0.0))
