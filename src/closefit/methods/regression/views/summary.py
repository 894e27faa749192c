"""The printouts of a `Regression` and of an `Evaluation`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from closefit.display.document import Document, Grid, Part
from closefit.display.numbers import number, percent
from closefit.display.wording import MOST_COMPONENTS, MOST_ROWS, first_of, left_out, size
from closefit.engine import nonzero
from closefit.errors import counted, listing, option, row_name
from closefit.sources.roles import spectrum_among
from closefit.types import Floats, Indices
from ...preprocessing import account_of
from ..validation import OddRow, Validation

if TYPE_CHECKING:
    from ..evaluation import Evaluation
    from ..result import Regression

_NAMES_IN_HEADLINE = 3
_NAMES_IN_SENTENCE = 4
_MOST_SENTENCES = 4  # so many responses get a sentence each in a report
_MOST_COEFFICIENTS = MOST_ROWS // 2


def summary(model: "Regression") -> Document:
    shown = range(min(len(model.responses), MOST_COMPONENTS))
    parts: list[Part] = [
        *account_of(model._steps),
        *left_out(model.dropped),
        _how_fitted(model),
        _quality_table(model),
        *_warnings(model),
        *_about_coefficients(model),
        *(dispersion.verdict() for dispersion in model._dispersions[:MOST_COMPONENTS]),
        *(_coefficient_table(model, response) for response in shown),
    ]
    responses = listing(model.responses, _NAMES_IN_HEADLINE)
    return Document(f"Regression of {responses} on {size(model.n, len(model.columns))}", parts)


def _how_fitted(model: "Regression") -> str:
    if model.method == "tls":
        return "Fitted by total least squares, which allows for noise in the predictors."
    kind = "PLS component" if model.method == "pls" else "principal component"
    fitted = f"Fitted on {counted(model.k, kind)}"
    if model.k == len(model.columns):
        fitted += ", which is ordinary least squares"
    if model.cv_rmse is None:
        return f"{fitted}. It was not cross-validated, so its intervals rest on the fitted rows."

    chosen = f": the fewest within one standard error of the best, of 0 to {len(model.cv_rmse) - 1}"
    if model.validation is None:  # as in a model that 0.2.0 saved
        return f"{fitted}{chosen}. Cross-validated by {counted(model.folds or 0, 'fold')}."
    if model.validation.chose_k:
        fitted += chosen
    return f"{fitted}. Cross-validated by {model.validation.scheme}."


def _warnings(model: "Regression") -> Iterator[str]:
    spectrum = set(spectrum_among(model.columns))
    others = [name for name in model.columns if name not in spectrum]
    if others:
        yield f"Beside the series of columns, these are predictors too: {listing(others)}."

    validation = model.validation
    if validation is None:
        return
    if np.any(validation.serial_correlation):
        yield _serial_correlation(model, validation)
    if validation.left_out:
        yield gross_errors(validation, model.responses)
    if set(validation.bad_fits) - set(validation.left_out):
        yield _bad_fits(validation, model.responses)
    if validation.high_leverage:
        named = _named(validation.high_leverage, lambda odd: f"{odd.size:.3g} times the mean")
        yield f"High leverage: {named}."


def _serial_correlation(model: "Regression", validation: Validation) -> str:
    serial = np.max(validation.serial_correlation)
    sentences = [f"The errors are serially correlated ({serial:.2f} from one row to the next)."]
    if validation.block_rmse is None:
        sentences.append("A drift may take later rows beyond their intervals.")
    else:
        sentences.append(
            "So intervals rest on the error in contiguous blocks. If the order is that of time, "
            "and not of groups, add a time column so that such blocks choose k too."
        )
    if np.isfinite(model.std_errors).any():
        sentences.append("The standard errors are too small.")
    return " ".join(sentences)


def gross_errors(validation: Validation, responses: Sequence[str]) -> str:
    """The sentence on the rows that were left out, for the printout and for a warning."""
    named = _named(validation.left_out, partial(_how_far, validation, responses))
    return (
        f"Left out, for an error so gross that it would decide the fit: {named}. Check such "
        f"reference values. {option('keep_gross')} would keep them."
    )


def _how_far(validation: Validation, responses: Sequence[str], odd: OddRow) -> str:
    words = f"{number(odd.size, 3)} SD off"
    names = [responses[j] for j in validation._bad_responses(odd)]
    if names and len(responses) > 1:
        words += f" in {listing(names)}"
    return words


def _bad_fits(validation: Validation, responses: Sequence[str]) -> str:
    fitted = [odd for odd in validation.bad_fits if odd not in validation.left_out]
    named = _named(fitted, partial(_how_far, validation, responses))
    sentence = f"Fitting badly: {named}. Check such reference values, since the fit includes them."
    ignored = validation.ignored - len(validation.left_out)
    if ignored > 0:
        sentence += f" k was chosen without {counted(ignored, 'of them', 'of them')}."
    return sentence


def _named(rows: Sequence[OddRow], describe: Callable[[OddRow], str]) -> str:
    shown = [f"{row_name(odd.row, odd.label)}, {describe(odd)}" for odd in rows[:MOST_COMPONENTS]]
    if len(rows) > len(shown):
        shown.append(f"and {len(rows) - len(shown)} more")
    return "; ".join(shown)


def quality_sentences(model: "Regression") -> list[str]:
    """How well each response is predicted, for the top of a report."""
    if model.cv_rmse is None:
        where = "In the fitted rows"
        errors = model.residual_sd
        shares = model.r_squared
    else:
        where = "In rows held out"
        errors = model.cv_rmse[model.k]
        shares = np.maximum(1 - np.square(errors / nonzero(model.cv_rmse[0])), 0)
    names = model.responses[:_MOST_SENTENCES]
    return [
        f"{where}, the model predicts {name} with an error of {number(error, 3)}, "
        f"and explains {percent(share)} of its variation."
        for name, share, error in zip(names, np.ravel(shares), np.ravel(errors), strict=False)
    ]


def _quality_table(model: "Regression") -> Grid:
    figures = {"residual SD": model.residual_sd, "R²": model.r_squared}
    if model.cv_rmse is not None:
        figures["cross-validated RMSE"] = model.cv_rmse[model.k]
    if model.validation is not None and model.validation.block_rmse is not None:
        figures["in contiguous blocks"] = model.validation.block_rmse
    rows = [
        [name, *(number(np.ravel(values)[i], 5) for values in figures.values())]
        for i, name in enumerate(model.responses[:MOST_ROWS])
    ]
    return Grid(["", *figures], rows, "Fit")


def _about_coefficients(model: "Regression") -> list[str]:
    if model.method != "pcr":
        return []
    estimable = model._estimable
    if estimable is None:
        sentence = (
            "With components left out, the coefficients serve to predict, and may be far from "
            "the columns' effects."
        )
        if model.n > len(model.columns) + 1:
            sentence += f" For each column's own effect and its error, use {option('k', 'all')}."
        return [sentence]
    if estimable.all():
        return []
    names = listing(list(compress(model.columns, ~estimable)), _NAMES_IN_SENTENCE)
    return [f"The rows cannot tell the effect of {names}: constant or collinear."]


def _coefficient_table(model: "Regression", response: int) -> Grid:
    """The first coefficients with any standard errors, or the most important with their VIP."""
    width = len(model.columns)
    shown = np.arange(min(width, _MOST_COEFFICIENTS))
    caption = first_of(f"Coefficients for {model.responses[response]}", len(shown), width)
    if model.vip is not None:
        shown = np.sort(np.argsort(-model.vip, kind="stable")[: len(shown)])
        caption = caption.replace("(the first", "(the most important")

    # Each column of the table starts with its cell for the intercept.
    estimates = _with_intercept(model.intercept, model.coefficients, response, shown)
    columns = {
        "": ["(intercept)", *(model.columns[j] for j in shown)],
        "estimate": [number(estimate, 8) for estimate in estimates],
    }
    if model.vip is not None:
        columns["VIP"] = ["", *(number(vip, 3) for vip in model.vip[shown])]
    elif model._estimable is not None:
        errors = _with_intercept(model.intercept_error, model.std_errors, response, shown)
        columns["std error"] = [number(error, 3) for error in errors]

    rows = list(zip(*columns.values(), strict=True))
    if not model.has_intercept:
        del rows[0]
    return Grid(list(columns), rows, caption)


def _with_intercept(
    of_intercept: float | Floats, of_predictors: Floats, response: int, shown: Indices
) -> Floats:
    """One response's figure for the intercept, and then for the predictors that are shown."""
    by_response = of_predictors.reshape(len(of_predictors), -1)
    return np.append(np.ravel(of_intercept)[response], by_response[shown, response])


def evaluation_summary(test: "Evaluation") -> Document:
    figures = np.column_stack([test.rmse, test.bias, test.sep, test.slope, test.coverage])
    rows = [
        [name, *(number(value, 4) for value in values), percent(coverage)]
        for name, (*values, coverage) in zip(test.responses[:MOST_ROWS], figures, strict=False)
    ]
    header = ["", "RMSE", "bias", "SEP", "slope", f"within {100 * test.level:g}% intervals"]
    parts: list[Part] = [*left_out(test.dropped), Grid(header, rows, "Test set")]
    if test.outside:
        count = counted(test.outside, "test row is", "test rows are")
        parts.append(f"{count} unlike the calibration, and included. `check` names them.")
    gist = [
        f"In a test set of {counted(test.n, 'row')}, the error in {name} is {number(rmse, 3)}, "
        f"and the bias {number(bias, 2)}."
        for name, (rmse, bias, *_) in zip(test.responses[:_MOST_SENTENCES], figures, strict=False)
    ]
    headline = f"Test of {listing(test.responses, _NAMES_IN_HEADLINE)} on {counted(test.n, 'row')}"
    return Document(headline, parts, gist)
