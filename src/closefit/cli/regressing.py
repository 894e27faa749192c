"""`closefit regress`, with its four methods."""

from dataclasses import replace
from typing import Annotated, Literal

from cyclopts import Parameter

import closefit as cf
from closefit.cli.inputs import (
    Choice,
    Chosen,
    Count,
    Files,
    Names,
    Reading,
    count,
    named,
    saved_components,
)
from closefit.cli.outputs import Output
from closefit.errors import ClosefitError, option
from closefit.methods.checks import with_gap_rule
from closefit.sources.columns import choose
from closefit.types import Array

_FLAGS = {
    "pcr": {"k", "max_k", "scale", "basis", "no_intercept", "weights"},
    "tls": {"error_sd", "no_intercept", "weights"},
    "deming": {"ratio", "weighted"},
    "york": {"sx", "sy", "r"},
}


def regress(
    files: Files,
    /,
    *,
    y: Annotated[list[str], Parameter(name="--y", json_list=False)],
    method: Literal["pcr", "tls", "deming", "york"] = "pcr",
    k: Count = None,
    max_k: int | None = None,
    scale: bool = False,
    basis: str | None = None,
    no_intercept: bool = False,
    weights: str | None = None,
    error_sd: Names = None,
    ratio: float | None = None,
    weighted: bool = False,
    sx: str | None = None,
    sy: str | None = None,
    r: Annotated[str | None, Parameter(name="--r")] = None,
    missing: Literal["drop", "error"] = "drop",
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Predict a column from others that may be collinear or noisy.

    Args:
        files: Tables with the same columns, or - for standard input.
        y: The column to predict. With pcr, there may be several.
        method: Principal components (the default), total least squares, or a straight line.
        k: pcr: how many components, or "all" for least squares. Without it, cross-validation.
        max_k: pcr: the most components that cross-validation tries.
        scale: pcr: standardise the predictors first.
        basis: pcr: take the components of this saved model.
        no_intercept: Fit no constant term.
        weights: The column that holds each row's weight.
        error_sd: tls: a column's error, as NAME=0.1, with 0 for exact. The others have 1.
        ratio: deming: the variance of x's error over y's. Without it, 1.
        weighted: deming: errors grow in proportion to the values.
        sx: york: the column of x's standard errors, or one number.
        sy: york: the same for y.
        r: york: the same for the correlation of the errors.
        missing: What to do with a row that has a gap. Without it, drop.
    """
    given = {name for name, value in locals().items() if value is not None and value is not False}
    for name in sorted(given & set().union(*_FLAGS.values()) - _FLAGS[method]):
        raise ClosefitError(f"{option(name)} does not go with --method {method}. Leave it out.")
    output.check([*files, *([basis] if basis else [])])
    model: cf.Regression | cf.StraightLine
    with reading.table(files) as table:
        responses, chosen = named(y, table) or [], choice.of(table)
        if method == "pcr":
            model = cf.pcr(
                table,
                responses,
                count(k or "auto"),
                scale=scale,
                intercept=not no_intercept,
                weights=weights,
                basis=saved_components(basis) if basis else None,
                max_k=max_k,
                missing=missing,
                **chosen,
            )
        elif method == "tls":
            scales = dict(map(_error_scale, error_sd or []))
            model = cf.tls(
                table,
                responses,
                error_sd=scales,
                intercept=not no_intercept,
                weights=weights,
                missing=missing,
                **chosen,
            )
        else:
            stated = {"sx": sx, "sy": sy, "r": r or "0"} if method == "york" else {}
            names, values = _line_columns(table, chosen, responses, stated, missing)
            if method == "york":
                model = cf.york(*values)
            else:
                model = cf.deming(
                    values[0], values[1], 1 if ratio is None else ratio, weighted=weighted
                )
            model = replace(model, columns=(names[0],), response=names[1])
        output.write_report(model, table)
    output.deliver(model)


def _error_scale(text: str) -> tuple[str, float]:
    name, _, size = text.rpartition("=")
    try:
        return name, float(size)
    except ValueError:
        raise ClosefitError(f"{option('error_sd', text)} is not of the form NAME=0.1.") from None


def _line_columns(
    table: cf.Table,
    chosen: Chosen,
    y: list[str],
    stated: dict[str, str | None],
    missing: str,
) -> tuple[list[str], list[Array]]:
    """The names of x and y, and their values followed by the stated errors."""
    errors = [name for name in stated.values() if name and name in table.columns]
    x = choose(table, chosen["columns"], [*(chosen["exclude"] or []), *y, *errors]).columns
    if len(x) != 1 or len(y) != 1:
        raise ClosefitError(
            f"a straight line has one x and one y, not {len(x)} and {len(y)}. "
            "Name x with --columns."
        )
    names = list(dict.fromkeys([*x, *y, *errors]))
    columns = with_gap_rule(choose(table, names), missing).gather().floats().T
    cells = dict(zip(names, columns, strict=True))
    values = [*columns[:2]]
    for flag, text in stated.items():
        try:
            values.append(cells[text] if text in cells else float(text or ""))
        except ValueError:
            raise ClosefitError(
                f"York's line needs {option(flag)}: a column or a number."
            ) from None
    return names, values
