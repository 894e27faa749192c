"""Predictors and responses as one source, and a solution as a result."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from closefit.engine import Factor, column_norms, nonzero, nothing_left
from closefit.errors import ClosefitError, option
from closefit.inputs import open_rows, open_source, with_gap_rule
from closefit.sources.arrays import as_numbers, is_on_device
from closefit.sources.columns import are_names, choose, names_in
from closefit.sources.pairing import check_same_labels, check_same_order, with_columns
from closefit.sources.source import Source, default_names
from closefit.types import Columns, Data, Floats, Mask
from ..checks import constant_columns
from .result import Regression


class Solution(NamedTuple):
    """Coefficients (m, q), intercepts (q,), sensitivity (m, k) and residual norms (q,)."""

    coefficients: Floats
    intercepts: Floats
    sensitivity: Floats
    residuals: Floats


@dataclass(frozen=True)
class Problem:
    """A source whose first `width` columns are predictors and whose others are responses."""

    source: Source
    width: int
    single: bool
    """Whether y was given as one column, and not as a table of columns."""
    intercept: bool
    stated: bool = False
    """Whether the weights are 1/σ²."""

    def root(self, factor: Factor) -> Floats:
        """A root of the Gram matrix that the fit works with."""
        if not factor.centroid.rows:
            raise nothing_left(self.source, factor.centroid.dropped)
        return factor.root_for(self.intercept)

    def intercepts(self, factor: Factor, coefficients: Floats) -> Floats:
        """Those that take the fit through the mean."""
        mean = factor.centroid.high * self.intercept
        return mean[self.width :] - mean[: self.width] @ coefficients

    def result(
        self, method: str, factor: Factor, solution: Solution, constant: Mask | None = None
    ) -> Regression:
        centroid, width, k = factor.centroid, self.width, solution.sensitivity.shape[1]
        centroid = replace(centroid, relative=True) if self.stated else centroid
        dof, unit = centroid.n - k - self.intercept, math.sqrt(centroid.mean_weight)
        totals = column_norms(self.root(factor)[:, width:])
        unexplained = np.where(totals > 0, solution.residuals / nonzero(totals), 0.0)

        zeros = [] if constant is None else constant_columns(self.source.columns, constant)

        def per_response(values: Floats) -> float | Floats:
            return float(values[0]) if self.single else values

        return Regression(
            method=method,
            columns=self.source.columns[:width],
            responses=self.source.columns[width:],
            n=centroid.n,
            dropped=centroid.dropped,
            k=k,
            coefficients=solution.coefficients[:, 0] if self.single else solution.coefficients,
            intercept=per_response(solution.intercepts + 0.0),
            residual_sd=per_response(
                solution.residuals / unit / np.sqrt(dof if dof > 0 else np.nan)
            ),
            r_squared=per_response(1 - unexplained**2),
            mean=centroid.high[:width] * self.intercept,
            mean_low=centroid.low[:width] * self.intercept,
            response_mean=per_response(centroid.high[width:] * self.intercept),
            sensitivity=solution.sensitivity * unit,
            has_intercept=self.intercept,
            sigma=1 / unit if self.stated else None,
            notes=(*self.source.schema.notes(), *zeros),
        )


def pose(
    X: Data,
    y: Data,
    columns: Columns = None,
    exclude: Columns = None,
    weights: Data = None,
    missing: str = "drop",
    intercept: bool = True,
    sigma: Data = None,
) -> Problem:
    """The problem in the user's arguments, where y holds values or names columns of X."""
    table, stated = open_source(X), sigma is not None
    if are_names(y):
        names = names_in(table, y)
        unused = names_in(table, exclude) + names
        unused += [given for given in (weights, sigma) if isinstance(given, str)]
        predictors = choose(table, columns, unused).columns
        source = open_rows(table, [*predictors, *names], None, weights, missing, sigma=sigma)
        return Problem(source, len(predictors), len(names) == 1, intercept, stated)

    check_same_order(table, y, weights, sigma)
    source = open_rows(table, columns, exclude, weights, sigma=sigma)
    responses, single = _responses(y)
    check_same_labels(table, responses)
    if (
        table.schema.named
        and responses.schema.named
        and (both := {*responses.columns} & {*source.columns})
    ):
        name = min(both)
        raise ClosefitError(
            f'"{name}" is in both X and y. Leave it out with {option("exclude", name)}.'
        )
    unnamed = ("y",) if single else default_names(len(responses.columns), "y")
    joined = with_columns(
        source, responses, responses.columns if responses.schema.named else unnamed
    )
    return Problem(with_gap_rule(joined, missing), len(source.columns), single, intercept, stated)


def _responses(y: Data) -> tuple[Source, bool]:
    """y as a source, and whether it was given as one column."""
    if isinstance(y, list | tuple | np.ndarray) or is_on_device(y):
        y = as_numbers(y, "y")
    dimensions = len(getattr(y, "shape", ()))
    is_flat_array = dimensions == 1 and hasattr(y, "reshape") and not hasattr(y, "to_frame")
    source = choose(open_source(y[:, None] if is_flat_array else y))
    single = dimensions < 2 and len(source.columns) == 1
    return source, single
