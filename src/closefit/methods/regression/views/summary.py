"""The summary of a `Regression`."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from closefit.display.document import Document, Grid, Part
from closefit.display.numbers import number, percent
from closefit.display.wording import MOST_COMPONENTS, MOST_ROWS, first_of, left_out, size
from closefit.engine import nonzero
from closefit.errors import counted, listing, option, row_name
from closefit.sources.roles import spectrum_among
from closefit.types import Mask
from ...preprocessing import account_of
from ..validation import OddRow

if TYPE_CHECKING:
    from ..evaluation import Evaluation
    from ..result import Regression


def summary(model: "Regression") -> Document:
    parts: list[Part] = [*account_of(model._steps), *left_out(model.dropped), choice(model)]
    parts += [quality_table(model), *warnings(model), *_about_coefficients(model)]
    parts += [found.verdict() for found in model._dispersions[:MOST_COMPONENTS]]
    parts += [coefficient_table(model, i) for i, _ in enumerate(model.responses[:MOST_COMPONENTS])]
    headline = f"Regression of {listing(model.responses, 3)} on {size(model.n, len(model.columns))}"
    return Document(headline, parts)


def choice(model: "Regression") -> str:
    if model.method == "tls":
        return "Fitted by total least squares, which allows for noise in the predictors."
    kind = "PLS component" if model.method == "pls" else "principal component"
    used, found = f"Fitted on {counted(model.k, kind)}", model.validation
    if model.k == len(model.columns):
        used += ", which is ordinary least squares"
    if model.cv_rmse is None:
        return f"{used}. It was not cross-validated, so its intervals rest on the fitted rows."
    if found is None or found.chose_k:
        used += (
            f": the fewest within one standard error of the best, of 0 to {len(model.cv_rmse) - 1}"
        )
    scheme = found.scheme if found else counted(model.folds or 0, "fold")
    return f"{used}. Cross-validated by {scheme}."


def warnings(model: "Regression") -> list[str]:
    """What may be amiss."""
    spectrum, sentences = set(spectrum_among(model.columns)), []
    if others := [name for name in model.columns if name not in spectrum]:
        sentences.append(
            f"Beside the series of columns, these are predictors too: {listing(others)}."
        )
    if not (found := model.validation):
        return sentences
    if serial := np.max(found.serial_correlation):
        sentences.append(
            f"The errors are serially correlated ({serial:.2f} from one row to the next), so the "
            "standard errors are too small, and a drift may take later rows beyond their intervals."
        )

    def misfit(odd: OddRow) -> str:
        names = [model.responses[j] for j in found._bad_responses(odd)]
        where = f" in {listing(names)}" if names and len(model.responses) > 1 else ""
        return f"{odd.size:.3g} SD off{where}"

    if found.bad_fits:
        chosen = f" k was chosen without {counted(found.ignored, 'of them', 'of them')}." * bool(
            found.ignored
        )
        sentences.append(
            f"Fitting badly: {_named(found.bad_fits, misfit)}. Check such reference "
            f"values, since the fit includes them.{chosen}"
        )
    if found.high_leverage:
        named = _named(found.high_leverage, lambda odd: f"{odd.size:.3g} times the mean")
        sentences.append(f"High leverage: {named}.")
    return sentences


def _named(rows: Sequence[OddRow], how: Callable[[OddRow], str]) -> str:
    shown = [f"{row_name(odd.row, odd.label)}, {how(odd)}" for odd in rows[:MOST_COMPONENTS]]
    more = f"; and {len(rows) - len(shown)} more" * (len(rows) > len(shown))
    return "; ".join(shown) + more


def quality_sentences(model: "Regression") -> list[str]:
    """The same as `quality_table`, in words."""
    errors, shares, how = model.residual_sd, model.r_squared, "In the fitted rows"
    if model.cv_rmse is not None:
        errors, how = model.cv_rmse[model.k], "In rows held out"
        shares = np.maximum(1 - np.square(errors / nonzero(model.cv_rmse[0])), 0)
    return [
        f"{how}, the model predicts {name} with an error of {number(error, 3)}, "
        f"and explains {percent(share)} of its variation."
        for name, share, error in zip(
            model.responses[:4], np.ravel(shares), np.ravel(errors), strict=False
        )
    ]


def _estimable(model: "Regression") -> Mask | None:
    """A component that is left out may bias any coefficient, and no error covers that."""
    if model.k == len(model.columns):
        return np.ones(model.k, bool)
    return None if model.domain is None else model.domain.estimable


def _about_coefficients(model: "Regression") -> list[str]:
    if model.method != "pcr":
        return []
    if (estimable := _estimable(model)) is None:
        advice = f" For each column's own effect and its error, use {option('k', 'all')}."
        return [
            "With components left out, the coefficients serve to predict, and may be far from "
            "the columns' effects." + advice * (model.n > len(model.columns) + 1)
        ]
    names = listing(list(compress(model.columns, ~estimable)), 4)
    return [f"The rows cannot tell the effect of {names}: constant or collinear."] * bool(names)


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
    """In `pls`, of the most important predictors, with their VIP in place of a standard error."""
    width, vip = len(model.columns), model.vip
    values = model.coefficients.reshape(width, -1)[:, response]
    beside = model.std_errors.reshape(width, -1)[:, response] if vip is None else vip
    order = np.arange(width) if vip is None else np.argsort(-vip, kind="stable")
    shown = np.sort(order[: MOST_ROWS // 2])
    estimable = _estimable(model) if vip is None else np.ones(width, bool)
    known = np.zeros(width, bool) if estimable is None else estimable
    rows = [
        [model.columns[j], number(values[j], 8), number(beside[j] if known[j] else np.nan, 3)]
        for j in shown
    ]
    caption = first_of(f"Coefficients for {model.responses[response]}", len(rows), width)
    caption = caption if vip is None else caption.replace("(the first", "(the most important")
    if model.has_intercept:
        intercept, error = (np.ravel(v)[response] for v in (model.intercept, model.intercept_error))
        shown_error = (
            number(error if known[model.mean != 0].all() else np.nan, 3) if vip is None else ""
        )
        rows.insert(0, ["(intercept)", number(intercept, 8), shown_error])
    header = ["", "estimate", "std error" if vip is None else "VIP"][: 2 + (estimable is not None)]
    return Grid(header, [row[: len(header)] for row in rows], caption)


def evaluation_summary(test: "Evaluation") -> Document:
    figures = np.array([test.rmse, test.bias, test.sep, test.slope, test.coverage]).reshape(5, -1)
    rows = [
        [name, *(number(value, 4) for value in own[:-1]), percent(own[-1])]
        for name, own in zip(test.responses[:MOST_ROWS], figures.T, strict=False)
    ]
    header = ["", "RMSE", "bias", "SEP", "slope", f"within {100 * test.level:g}% intervals"]
    parts: list[Part] = [*left_out(test.dropped), Grid(header, rows, "Test set")]
    if test.outside:
        count = counted(test.outside, "test row is", "test rows are")
        parts.append(f"{count} unlike the calibration, and included. `check` names them.")
    errors = zip(test.responses[:4], np.ravel(test.rmse), np.ravel(test.bias), strict=False)
    gist = [
        f"In a test set of {counted(test.n, 'row')}, the error in {name} is {number(rmse, 3)}, "
        f"and the bias {number(bias, 2)}."
        for name, rmse, bias in errors
    ]
    headline = f"Test of {listing(test.responses, 3)} on {counted(test.n, 'row')}"
    return Document(headline, parts, gist)
