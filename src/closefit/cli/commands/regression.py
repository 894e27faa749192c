"""`closefit regress`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import closefit as cf
from closefit.errors import ClosefitError, option, refusing
from ..flags import (
    Choice,
    Count,
    Files,
    Missing,
    Names,
    Output,
    Sigma,
    Weights,
    column_or_number,
    count,
    named,
)
from ..reading import Reading
from .saved import saved_components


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

    def fit(self, table: cf.Table, y: list[str], **shared: Any) -> cf.Regression:
        k, basis = count(self.k or "auto"), saved_components(self.basis) if self.basis else None
        return cf.pcr(table, y, k, scale=self.scale, basis=basis, max_k=self.max_k, **shared)


@Parameter(name="*", group=Group("With --method tls", sort_key=-3))
@dataclass(frozen=True, kw_only=True)
class Tls:
    """Total least squares.

    Attributes:
        error_sd: A column's error, as NAME=0.1, with 0 for exact. The others have 1.
    """

    error_sd: Names = None

    def fit(self, table: cf.Table, y: list[str], **shared: Any) -> cf.Regression:
        return cf.tls(table, y, error_sd=dict(map(_error_scale, self.error_sd or [])), **shared)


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

    def fit(self, table: cf.Table, y: list[str], **shared: Any) -> cf.StraightLine:
        ratio = 1 if self.ratio is None else self.ratio
        return cf.deming(table, y, ratio, weighted=self.weighted, **shared)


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

    def fit(self, table: cf.Table, y: list[str], **shared: Any) -> cf.StraightLine:
        given = vars(self) | {"r": self.r or "0"}
        for flag in (flag for flag, text in given.items() if text is None):
            raise ClosefitError(f"York's line needs {option(flag)}: a column or a number.")
        sx, sy, r = (column_or_number(flag, text, table) for flag, text in given.items())
        return cf.york(table, y, sx, sy, r, **shared)


def _error_scale(text: str) -> tuple[str, float]:
    name, _, size = text.rpartition("=")
    with refusing(f"{option('error_sd', text)} is not of the form NAME=0.1.", ValueError):
        return name, float(size)


def regress(
    files: Files,
    /,
    *,
    y: Annotated[list[str], Parameter(name="--y", json_list=False)],
    method: Literal["pcr", "tls", "deming", "york"] = "pcr",
    no_intercept: bool = False,
    weights: Weights = None,
    sigma: Sigma = None,
    missing: Missing = "drop",
    pcr: Pcr = Pcr(),
    tls: Tls = Tls(),
    deming: Deming = Deming(),
    york: York = York(),
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Predict a column from others that may be collinear or noisy.

    Args:
        y: The column to predict. With pcr, there may be several.
        method: Principal components (the default), total least squares, or a straight line.
        no_intercept: Fit no constant term.
    """
    others: dict[str, Any] = {"pcr": pcr, "tls": tls, "deming": deming, "york": york}
    own, shared = others.pop(method), dict[str, Any](missing=missing)
    foreign = {flag: value for other in others.values() for flag, value in vars(other).items()}
    if isinstance(own, Deming | York):
        foreign |= {"no_intercept": no_intercept, "weights": weights, "sigma": sigma}
    else:
        shared |= {"intercept": not no_intercept, "weights": weights}
    for flag, value in foreign.items():
        if value is not None and value is not False:
            raise ClosefitError(f"{option(flag)} does not go with --method {method}. Leave it out.")
    output.check([*files, pcr.basis] if pcr.basis else files)
    with reading.table(files) as table:
        shared |= {"sigma": column_or_number("sigma", sigma, table)} if sigma else {}
        model = own.fit(table, named(y, table), **shared, **choice.of(table))
        output.write_report(model, table, weights=weights)
    output.deliver(model)
