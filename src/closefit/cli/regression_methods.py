"""The four methods of `closefit regress`, each with the flags that are its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from cyclopts import Group, Parameter

import closefit as cf
from closefit.cli.choice import Chosen
from closefit.cli.flags import (
    Count,
    Names,
    count,
)
from closefit.cli.saved import saved_components
from closefit.errors import ClosefitError, option
from closefit.inputs import open_rows
from closefit.sources import choose, names_in


@dataclass(frozen=True)
class Task:
    """What all four are given."""

    table: cf.Table
    y: list[str]
    chosen: Chosen
    missing: str
    weights: str | None
    intercept: bool

    def keywords(self) -> dict[str, Any]:
        """Those that `pcr` and `tls` share."""
        shared = {"intercept": self.intercept, "weights": self.weights, "missing": self.missing}
        return shared | dict(self.chosen)

    def line(self, fit: Callable[..., cf.StraightLine], **errors: str | None) -> cf.StraightLine:
        """A line through x and y, with each of the `errors` a column or a number."""
        table, y = self.table, names_in(self.table, self.y)
        own = [name for name in errors.values() if name and name in table.columns]
        x = choose(table, self.chosen["columns"], [*(self.chosen["exclude"] or []), *y, *own])
        if len(x.columns) != 1 or len(y) != 1:
            raise ClosefitError(
                f"a straight line has one x and one y, not {len(x.columns)} and {len(y)}. "
                "Name x with --columns."
            )
        rows = open_rows(table, list(dict.fromkeys([*x.columns, *y, *own])), missing=self.missing)
        values = dict(zip(rows.columns, rows.gather().floats().T, strict=True))
        stated = {
            flag: values[text] if text in values else _number(flag, text)
            for flag, text in errors.items()
        }
        line = fit(values[x.columns[0]], values[y[0]], **stated)
        return replace(line, columns=(x.columns[0],), response=y[0])


@Parameter(name="*", group=Group("With --method pcr", sort_key=-4))
@dataclass(frozen=True, kw_only=True)
class Pcr:
    """Regression on principal components.

    Attributes:
        k: How many components, or "all" for least squares. Without it, cross-validation.
        max_k: The most components that cross-validation tries.
        scale: Standardise the predictors first.
        basis: Take the components of this saved model.
    """

    k: Count = None
    max_k: int | None = None
    scale: bool = False
    basis: str | None = None

    def fit(self, task: Task) -> cf.Regression:
        k, basis = count(self.k or "auto"), saved_components(self.basis) if self.basis else None
        own: dict[str, Any] = {"scale": self.scale, "basis": basis, "max_k": self.max_k}
        return cf.pcr(task.table, task.y, k, **own, **task.keywords())


@Parameter(name="*", group=Group("With --method tls", sort_key=-3))
@dataclass(frozen=True, kw_only=True)
class Tls:
    """Total least squares.

    Attributes:
        error_sd: A column's error, as NAME=0.1, with 0 for exact. The others have 1.
    """

    error_sd: Names = None

    def fit(self, task: Task) -> cf.Regression:
        scales = dict(map(_error_scale, self.error_sd or []))
        return cf.tls(task.table, task.y, error_sd=scales, **task.keywords())


@Parameter(name="*", group=Group("With --method deming", sort_key=-2))
@dataclass(frozen=True, kw_only=True)
class Deming:
    """Deming's line.

    Attributes:
        ratio: The variance of x's error over y's. Without it, 1.
        weighted: Errors grow in proportion to the values.
    """

    ratio: float | None = None
    weighted: bool = False

    def fit(self, task: Task) -> cf.StraightLine:
        ratio = 1 if self.ratio is None else self.ratio
        return task.line(partial(cf.deming, ratio=ratio, weighted=self.weighted))


@Parameter(name="*", group=Group("With --method york", sort_key=-1))
@dataclass(frozen=True, kw_only=True)
class York:
    """York's line.

    Attributes:
        sx: The column of x's standard errors, or one number.
        sy: The same for y.
        r: The same for the correlation of the errors. Without it, 0.
    """

    sx: str | None = None
    sy: str | None = None
    r: Annotated[str | None, Parameter(name="--r")] = None

    def fit(self, task: Task) -> cf.StraightLine:
        return task.line(cf.york, sx=self.sx, sy=self.sy, r=self.r or "0")


Method = Pcr | Tls | Deming | York


def _error_scale(text: str) -> tuple[str, float]:
    name, _, size = text.rpartition("=")
    try:
        return name, float(size)
    except ValueError:
        raise ClosefitError(f"{option('error_sd', text)} is not of the form NAME=0.1.") from None


def _number(flag: str, text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        raise ClosefitError(f"York's line needs {option(flag)}: a column or a number.") from None
