"""The summary of a `Regression`."""

from typing import TYPE_CHECKING

import numpy as np

from closefit.display.document import Document, Grid, Part
from closefit.display.numbers import number, percent
from closefit.display.wording import MOST_COMPONENTS, MOST_ROWS, first_of, left_out, size
from closefit.errors import counted, listing

if TYPE_CHECKING:
    from .result import Regression


def summary(model: "Regression") -> Document:
    parts: list[Part] = [*left_out(model.dropped), choice(model), quality_table(model)]
    parts += [found.verdict() for found in model._dispersions[:MOST_COMPONENTS]]
    parts += [coefficient_table(model, i) for i, _ in enumerate(model.responses[:MOST_COMPONENTS])]
    headline = f"Regression of {listing(model.responses, 3)} on {size(model.n, len(model.columns))}"
    return Document(headline, parts)


def choice(model: "Regression") -> str:
    if model.method == "tls":
        return "Fitted by total least squares, which allows for noise in the predictors."
    used = f"Fitted on {counted(model.k, 'component')}"
    if model.k == len(model.columns):
        used += ", which is ordinary least squares"
    if model.cv_rmse is None:
        return used + "."
    scheme = "leave-one-out" if model.folds != 10 or model.n == 10 else "10-fold"
    return (
        f"{used}: the fewest within one standard error of the best, "
        f"by {scheme} cross-validation of 0 to {len(model.cv_rmse) - 1}."
    )


def quality_sentences(model: "Regression") -> list[str]:
    """The same as `quality_table`, in words."""
    errors = model.residual_sd if model.cv_rmse is None else model.cv_rmse[model.k]
    how = "in the fitted rows" if model.cv_rmse is None else "in rows held out"
    figures = zip(model.responses[:4], np.ravel(model.r_squared), np.ravel(errors), strict=False)
    return [
        f"The model explains {percent(share)} of the variation in {name}, "
        f"with an error of {number(error, 3)} {how}."
        for name, share, error in figures
    ]


def quality_table(model: "Regression") -> Grid:
    figures = {"residual SD": model.residual_sd, "R²": model.r_squared}
    if model.cv_rmse is not None:
        figures["cross-validated RMSE"] = model.cv_rmse[model.k]
    rows = [
        [name, *(number(np.ravel(values)[i], 5) for values in figures.values())]
        for i, name in enumerate(model.responses[:MOST_ROWS])
    ]
    return Grid(["", *figures], rows, "Fit")


def coefficient_table(model: "Regression", response: int) -> Grid:
    width = len(model.columns)
    values = model.coefficients.reshape(width, -1)[:, response]
    errors = model.std_errors.reshape(width, -1)[:, response]
    rows = [
        [name, number(values[j], 8), number(errors[j], 3)]
        for j, name in enumerate(model.columns[: MOST_ROWS // 2])
    ]
    caption = first_of(f"Coefficients for {model.responses[response]}", len(rows), width)
    if model.has_intercept:
        intercept, error = (np.ravel(v)[response] for v in (model.intercept, model.intercept_error))
        rows.insert(0, ["(intercept)", number(intercept, 8), number(error, 3)])
    return Grid(["", "estimate", "std error"], rows, caption)
