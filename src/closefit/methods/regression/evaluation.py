"""How a model fares on a test set."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from closefit.display import Document
from closefit.engine import column_norms, nothing_left
from closefit.errors import ClosefitError, listing, no_such_column
from closefit.inputs import open_source
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, Source, are_names, match, no_rows
from closefit.types import Data, Floats
from ..result import Result
from .problem import pose
from .views.summary import evaluation_summary

if TYPE_CHECKING:
    from .result import Regression


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result, kind="Evaluation"):
    """Predictions against measured values. Shapes are for one response, as in `Regression`.

    Attributes:
        responses: The names of the responses.
        n: The number of rows compared.
        dropped: The rows left out for a gap.
        outside: Those of the n that are unlike the calibration. They count like the others.
        rmse: The root mean square of the errors.
        bias: The mean of predicted less measured.
        sep: The standard deviation of the errors about their mean.
        slope: That of predicted against measured, by least squares.
        coverage: The share of the measured values within their prediction intervals.
        level: The share that those are meant to hold.
        residuals: Measured less predicted for every row, with NaN for one with a gap.
    """

    responses: tuple[str, ...]
    n: int
    dropped: int
    outside: int
    rmse: float | Floats
    bias: float | Floats
    sep: float | Floats
    slope: float | Floats
    coverage: float | Floats
    level: float
    residuals: Floats

    def _summary(self) -> Document:
        return evaluation_summary(self)


def with_measured(model: "Regression", X: Data, y: Data, weights: Data = None) -> Source:
    """The model's predictors and then its responses, which X holds too if y is None."""
    table, raw = open_source(X), model._steps.inputs
    y = list(model.responses) if y is None else y
    own = match(table, raw).columns if table.schema.named or not are_names(y) else None
    problem = pose(table, y, own, weights=weights, preprocess=model.preprocess)
    given, width = problem.source.columns[problem.width :], len(model.columns)
    if problem.width != width:
        raise ClosefitError(f"X must have the model's columns: {listing(raw)}.")
    by_name = set(model.responses) <= set(given)
    if not by_name and len(given) != len(model.responses):
        raise no_such_column([name for name in model.responses if name not in given], given)
    at = map(given.index, model.responses) if by_name else range(len(given))
    return problem.source.select([*range(width), *(width + j for j in at)])


def evaluate(model: "Regression", source: Source, level: float) -> Evaluation:
    width, count = len(model.columns), len(model.responses)

    def figures(block: Block) -> Floats:
        measured = block.dense().finite().floats()[:, width:]
        return np.hstack([measured, model._flagged(block.select(slice(width)), level)])

    found = np.vstack(
        [np.empty((0, 4 * count + bool(model.domain))), *in_parallel(figures, source.blocks())]
    )
    residuals = found[:, :count] - found[:, count : 2 * count]
    usable = found[~np.isnan(residuals).any(axis=1)]
    if not len(usable):
        raise nothing_left(source, len(found)) if len(found) else no_rows()
    measured, predicted, bounds, outside = np.split(usable, [count, 2 * count, 4 * count], axis=1)
    errors, spread = predicted - measured, measured - measured.mean(axis=0)
    shape = np.shape(model.intercept)

    def shaped(values: Floats) -> float | Floats:
        return values if shape else float(values[0])

    with np.errstate(divide="ignore", invalid="ignore"):
        sep = column_norms(errors - errors.mean(axis=0)) / np.sqrt(len(errors) - 1)
        slope = 1 + np.vecdot(errors.T, spread.T) / np.vecdot(spread.T, spread.T)
    covered = (bounds[:, ::2] <= measured) & (measured <= bounds[:, 1::2])
    return Evaluation(
        responses=model.responses,
        n=len(usable),
        dropped=len(found) - len(usable),
        outside=int(outside.sum()),
        rmse=shaped(column_norms(errors) / np.sqrt(len(errors))),
        bias=shaped(errors.mean(axis=0)),
        sep=shaped(sep),
        slope=shaped(slope),
        coverage=shaped(covered.mean(axis=0)),
        level=level,
        residuals=residuals.reshape(-1, *shape),
    )
