"""Predictors and responses as one source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from closefit.engine import Factor, nothing_left
from closefit.errors import ClosefitError, check_columns, option
from closefit.inputs import open_rows, open_source, with_missing_rule
from closefit.sources.arrays import as_numbers, is_on_device
from closefit.sources.columns import are_names, choose, names_in
from closefit.sources.pairing import check_same_labels, check_same_order, with_columns
from closefit.sources.schema import default_names
from closefit.sources.source import Source
from closefit.transforms import Chain, Steps, parse_steps
from closefit.types import Columns, Data, Floats, Missing
from ..preprocessing import default_columns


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
    stated: bool
    """Whether the weights are 1/σ²."""
    steps: Chain

    def per_response(self, values: Floats) -> float | Floats:
        return float(values[0]) if self.single else values

    def root(self, factor: Factor) -> Floats:
        """A root of the Gram matrix that the fit works with."""
        if not factor.centroid.rows:
            raise nothing_left(self.source, factor.centroid.dropped)
        return factor.root_for(self.intercept)

    def intercepts(self, factor: Factor, coefficients: Floats) -> Floats:
        """Those that take the fit through the mean."""
        mean = factor.centroid.high * self.intercept
        return mean[self.width :] - mean[: self.width] @ coefficients


def pose(
    X: Data,
    y: Data,
    columns: Columns = None,
    exclude: Columns = None,
    weights: Data = None,
    missing: Missing = "drop",
    intercept: bool = True,
    sigma: Data = None,
    preprocess: Steps = None,
    labels: Sequence[Data] = (),
) -> Problem:
    """The problem in the user's arguments, where y holds values or names columns of X.

    A column that `labels` names is no predictor.
    """
    table = open_source(X)
    named = names_in(table, y) if are_names(y) else []
    others = [name for name in (weights, sigma, *labels) if isinstance(name, str)]
    check_columns(others, (*table.columns, *table.schema.labels))
    unused = [*names_in(table, exclude), *named, *others]
    transforms = parse_steps(preprocess)
    table = default_columns(table, transforms, columns, unused)
    if named:
        predictors = choose(table, columns, unused).columns
        source = open_rows(table, [*predictors, *named], None, weights, missing, sigma=sigma)
        count, single = len(named), len(named) == 1
    else:
        source = open_rows(table, columns, unused, weights, sigma=sigma)
        check_same_order(table, y, weights, sigma)
        responses, single = _responses(y)
        source = with_missing_rule(_with_responses(source, responses, single), missing)
        count = len(responses.columns)
    steps = Chain(transforms, source.columns[:-count])
    return Problem(
        steps.after(source), len(steps.outputs), single, intercept, sigma is not None, steps
    )


def _with_responses(source: Source, responses: Source, single: bool) -> Source:
    check_same_labels(source, responses)
    if (
        source.schema.named
        and responses.schema.named
        and (both := {*responses.columns} & {*source.columns})
    ):
        name = min(both)
        raise ClosefitError(
            f'"{name}" is in both X and y. Leave it out with {option("exclude", name)}.'
        )
    unnamed = ("y",) if single else default_names(len(responses.columns), "y")
    return with_columns(source, responses, responses.columns if responses.schema.named else unnamed)


def _responses(y: Data) -> tuple[Source, bool]:
    """y as a source, and whether it was given as one column."""
    if isinstance(y, list | tuple | np.ndarray) or is_on_device(y):
        y = as_numbers(y, "y")
    dimensions = len(getattr(y, "shape", ()))
    is_flat_array = dimensions == 1 and hasattr(y, "reshape") and not hasattr(y, "to_frame")
    source = choose(open_source(y[:, None] if is_flat_array else y))
    single = dimensions < 2 and len(source.columns) == 1
    return source, single
