"""Turns a method's solution into the `Regression` that the user gets."""

import math
from dataclasses import replace

import numpy as np

from closefit.engine import Factor, column_norms, nonzero
from closefit.types import Mask
from ..checks import constant_columns
from ..preprocessing import saved_steps
from .problem import Method, Problem, Solution
from .result import Regression


def model_of(
    problem: Problem,
    method: Method,
    factor: Factor,
    solution: Solution,
    constant: Mask | None = None,
) -> Regression:
    """The model with the statistics of its fit, but with no cross-validation or domain yet.

    Args:
        problem: What was regressed on what.
        method: How.
        factor: The summary of the rows that were fitted.
        solution: What the method found.
        constant: (m,) The predictors that could not be scaled, which a note names.
    """
    source, width = problem.source, problem.width
    centroid = factor.centroid
    if problem.has_sigma:  # weights of 1/σ² are no counts, even where they are whole numbers
        centroid = replace(centroid, relative=True)
    root_mean_weight = math.sqrt(centroid.mean_weight)

    k = solution.sensitivity.shape[1]
    dof = centroid.n - k - problem.intercept
    residual_sd = np.full(len(solution.residual_norms), np.nan)
    if dof > 0:
        residual_sd = solution.residual_norms / root_mean_weight / math.sqrt(dof)
    total_norms = column_norms(problem.root(factor)[:, width:])
    unexplained = np.where(total_norms > 0, solution.residual_norms / nonzero(total_norms), 0.0)

    notes = list(source.schema.notes())
    if constant is not None:
        notes += constant_columns(source.columns, constant)

    origin, origin_low = map(np.copy, problem.origin(centroid))  # as a `Scatter` may own them
    return Regression(
        method=method,
        columns=source.columns[:width],
        responses=source.columns[width:],
        n=centroid.n,
        dropped=centroid.dropped,
        k=k,
        coefficients=problem.column_per_response(solution.coefficients),
        intercept=problem.per_response(solution.intercepts + 0.0),  # which turns −0 into 0
        residual_sd=problem.per_response(residual_sd),
        r_squared=problem.per_response(1 - unexplained**2),
        mean=origin[:width],
        mean_low=origin_low[:width],
        response_mean=problem.per_response(origin[width:]),
        sensitivity=solution.sensitivity * root_mean_weight,
        has_intercept=problem.intercept,
        sigma=1 / root_mean_weight if problem.has_sigma else None,
        notes=tuple(notes),
        **saved_steps(problem.steps),
    )
