"""The summaries of a `Regression` and a `StraightLine`."""

import numpy as np

from closefit.errors import counted, listing
from closefit.methods.line.model import StraightLine
from closefit.methods.regression.model import Regression
from closefit.views.document import Document, Equations, Grid, Part
from closefit.views.numbers import number, percent, signed_sum, with_error
from closefit.views.summaries.common import (
    MOST_COMPONENTS,
    MOST_ROWS,
    describe,
    first_of,
    left_out,
    size,
)


@describe.register
def _(model: Regression) -> Document:
    parts: list[Part] = [*left_out(model.dropped), choice(model), quality_table(model)]
    parts += [
        coefficient_table(model, i) for i in range(min(len(model.responses), MOST_COMPONENTS))
    ]
    headline = f"Regression of {listing(model.responses, 3)} on {size(model.n, len(model.columns))}"
    return Document(headline, parts)


def choice(model: Regression) -> str:
    """How the model was fitted."""
    if model.method == "tls":
        return "Fitted by total least squares, which allows for noise in the predictors."
    used = f"Fitted on {counted(model.k, 'component')}"
    used += ", which is ordinary least squares" * (model.k == len(model.columns))
    if model.cv_rmse is None:
        return used + "."
    scheme = "leave-one-out" if model.folds != 10 or model.n == 10 else "10-fold"
    return (
        f"{used}: the fewest within one standard error of the best, "
        f"by {scheme} cross-validation of 0 to {len(model.cv_rmse) - 1}."
    )


def quality_sentences(model: Regression) -> list[str]:
    """The same as `quality_table`, in words."""
    errors = model.residual_sd if model.cv_rmse is None else model.cv_rmse[model.k]
    how = "in the fitted rows" if model.cv_rmse is None else "in rows held out"
    return [
        f"The model explains {percent(share)} of the variation in {name}, "
        f"with an error of {number(error, 3)} {how}."
        for name, share, error in zip(
            model.responses[:4], np.ravel(model.r_squared), np.ravel(errors), strict=False
        )
    ]


def quality_table(model: Regression) -> Grid:
    """How well each response is predicted."""
    figures = {"residual SD": model.residual_sd, "R²": model.r_squared}
    if model.cv_rmse is not None:
        figures["cross-validated RMSE"] = model.cv_rmse[model.k]
    rows = [
        [name, *(number(np.ravel(values)[i], 5) for values in figures.values())]
        for i, name in enumerate(model.responses[:MOST_ROWS])
    ]
    return Grid(["", *figures], rows, "Fit")


def coefficient_table(model: Regression, response: int, most: int = MOST_ROWS // 2) -> Grid:
    """One response's coefficients and their standard errors."""
    width = len(model.columns)
    values = model.coefficients.reshape(width, -1)[:, response]
    errors = model.std_errors.reshape(width, -1)[:, response]
    rows = [
        [name, number(values[j], 8), number(errors[j], 3)]
        for j, name in enumerate(model.columns[:most])
    ]
    caption = first_of(f"Coefficients for {model.responses[response]}", len(rows), width)
    if model.has_intercept:
        intercept, error = (np.ravel(v)[response] for v in (model.intercept, model.intercept_error))
        rows.insert(0, ["(intercept)", number(intercept, 8), number(error, 3)])
    return Grid(["", "estimate", "std error"], rows, caption)


@describe.register
def _(line: StraightLine) -> Document:
    def row(
        name: str, value: float, error: float, scaled: float, bounds: tuple[float, float]
    ) -> list[str]:
        cells = [
            name,
            number(value, 8),
            number(error, 4),
            " to ".join(number(b, 5) for b in bounds),
        ]
        return cells + [number(scaled, 4)] * york

    york = line.method == "york"
    rows = [
        row("slope", line.slope, line.slope_error, line.slope_error_scaled, line.slope_interval()),
        row(
            "intercept",
            line.intercept,
            line.intercept_error,
            line.intercept_error_scaled,
            line.intercept_interval(),
        ),
    ]
    header = ["", "estimate", "std error", "95% interval"] + ["std error × √MSWD"] * york
    return Document(
        f"{line.method.title()} line through {counted(line.n, 'point')}",
        [
            *left_out(line.dropped, "point"),
            Equations([line_equation(line)]),
            Grid(header, rows),
            errors_note(line),
        ],
    )


def line_equation(line: StraightLine) -> str:
    """The line, with standard errors."""
    terms = [
        f"{with_error(line.slope, line.slope_error)}·{line.columns[0]}",
        with_error(line.intercept, line.intercept_error),
    ]
    return f"{line.response} = {signed_sum(terms)}"


def errors_note(line: StraightLine) -> str:
    """What the standard errors mean."""
    if line.method != "york":
        return "Standard errors are from the jackknife."
    return (
        f"Standard errors take the stated errors as absolute. The MSWD is {number(line.mswd, 4)}."
    )
