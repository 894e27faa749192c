"""`closefit regress`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import closefit as cf
from closefit.display import Report
from closefit.errors import ClosefitError, option, refusing
from closefit.files.options import split_lists
from closefit.methods.regression.line.views.summary import bias_sentence, bias_table
from ..flags import (
    Choice,
    Count,
    Files,
    Missing,
    Names,
    Output,
    Preprocess,
    Sigma,
    Weights,
    column_or_number,
    count,
    error_scales,
    named,
)
from ..reading import Reading
from .saved import saved_components


@Parameter(name="*", group=Group("With --method pcr or pls", sort_key=-5))
@dataclass(frozen=True, kw_only=True)
class Components:
    """Regression on principal components, or by partial least squares.

    Attributes:
        k: How many components, or "all" for least squares. Without it, cross-validation.
        max_k: The most components that cross-validation tries.
        scale: Standardise the predictors first.
        groups: The column whose rows are held out together. Without it, replicates are detected.
        folds: The number of folds, or the column that has each row's.
        basis: With pcr, take the components of this saved model.
    """

    k: Count = None
    max_k: int | None = None
    scale: bool = False
    groups: str | None = None
    folds: str | None = None
    preprocess: Preprocess = None
    basis: str | None = None

    def options(self, table: cf.Table) -> dict[str, Any]:
        given = vars(self) | {"k": count(self.k or "auto")}
        if self.folds and self.folds.isdecimal():
            given["folds"] = int(self.folds)
        basis = given.pop("basis")
        return given | ({"basis": saved_components(basis)} if basis else {})


@Parameter(name="*", group=Group("With --method tls", sort_key=-3))
@dataclass(frozen=True, kw_only=True)
class Tls:
    """Total least squares.

    Attributes:
        error_sd: A column's error, as NAME=0.1, with 0 for exact. The others have 1.
    """

    error_sd: Names = None

    def options(self, table: cf.Table) -> dict[str, Any]:
        return {"error_sd": error_scales(self.error_sd)}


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

    def options(self, table: cf.Table) -> dict[str, Any]:
        return {"ratio": 1 if self.ratio is None else self.ratio, "weighted": self.weighted}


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

    def options(self, table: cf.Table) -> dict[str, Any]:
        given = vars(self) | {"r": self.r or "0"}
        for flag in (flag for flag, text in given.items() if text is None):
            raise ClosefitError(f"York's line needs {option(flag)}: a column or a number.")
        return {flag: column_or_number(flag, text, table) for flag, text in given.items()}


def regress(
    files: Files,
    /,
    *,
    y: Annotated[list[str], Parameter(name="--y", json_list=False)],
    method: Literal["pcr", "pls", "tls", "deming", "york", "passing-bablok"] = "pcr",
    reference: str | None = None,
    on: str | None = None,
    test: str | None = None,
    at: Annotated[list[str] | None, Parameter(json_list=False, allow_leading_hyphen=True)] = None,
    no_intercept: bool = False,
    weights: Weights = None,
    sigma: Sigma = None,
    missing: Missing = "drop",
    components: Components = Components(),
    tls: Tls = Tls(),
    deming: Deming = Deming(),
    york: York = York(),
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Predict a column from others that may be collinear or noisy, or compare two methods.

    Args:
        y: The column to predict. With pcr and pls, there may be several.
        method: Principal components (the default), partial or total least squares, or a line.
        reference: A file that has y for each id, where the files do not. Of the reading flags,
            it takes --na and --below-limit.
        on: The column of those ids. Without it, the label that both have.
        test: A file of other rows, to judge the predictions on.
        at: With a line: decision levels, as in 1,2,4, at which to give the bias.
        no_intercept: Fit no constant term.
    """
    groups: list[Any] = [components, tls, deming, york]
    own: Any = {
        "pcr": components,
        "pls": components,
        "tls": tls,
        "deming": deming,
        "york": york,
    }.get(method)
    foreign = {
        flag: value for other in groups if other is not own for flag, value in vars(other).items()
    }
    options: dict[str, Any] = {"missing": missing}
    if isinstance(own, Components | Tls):
        options |= {"intercept": not no_intercept, "weights": weights}
        foreign |= {"at": at, "basis": None if method == "pcr" else components.basis}
    else:
        foreign |= {"no_intercept": no_intercept, "weights": weights, "sigma": sigma, "test": test}
    for flag, value in foreign.items():
        if value is not None and value is not False:
            raise ClosefitError(f"{option(flag)} does not go with --method {method}. Leave it out.")
    if on and not reference:
        raise ClosefitError("--on names the ids of a --reference file. Give that too.")
    with refusing("--at takes numbers, as in 1,2,4.", ValueError):
        levels = list(map(float, split_lists(at or [], ())))

    output.check([*files, *filter(None, [components.basis, reference, test])])
    values = reference and cf.read(reference, na=reading.na, below_limit=reading.below_limit)
    with reading.table(files) as table:
        table = cf.join(table, values, on) if values else table
        options |= {"sigma": column_or_number("sigma", sigma, table)} if sigma else {}
        options |= choice.of(table) | (own.options(table) if own else {})
        model = getattr(cf, method.replace("-", "_"))(table, named(y, table), **options)
        extra: dict[str, Any] = {}
        biases = [bias_table(model, levels)] if levels else []
        shown = Report("", [bias_sentence(model, levels)] if levels else [], [], biases)
        if test:
            with reading.table([test]) as new:
                lacks = reference and not set(model.responses) <= set(new.columns)
                extra["test"] = model.evaluate(rows := cf.join(new, values, on) if lacks else new)
                shown.charts += model.plot.tested(rows) if output.report else []
        output.write_report(model, table, weights=weights, also=[*extra.values(), shown])
    more = [*map(repr, extra.values()), *(grid.text() for grid in biases)]
    if levels:
        extra["bias"] = [{"at": x, **model.bias(x)._asdict()} for x in levels]
    output.deliver(model, more, None, **extra)
