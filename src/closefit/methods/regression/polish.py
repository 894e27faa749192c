"""Iterative refinement: one step makes least squares exact for the stored values (Björck, 1967)."""

from fractions import Fraction

import numpy as np
from scipy.linalg import solve_triangular

from closefit.engine import Factor, Preconditioner, accumulate, column_norms
from closefit.engine.summing import SAFE_NORM
from closefit.types import Floats
from .problem import Problem, Solution, to_scores_and_errors

# A pass within these two bounds takes no time, so the step is taken whatever the condition.
_CHEAP_PRODUCTS = 2**24
_CHEAP_WIDTH = 256
_BLAS_WIDTH = 64  # beyond which the time of a pass grows with its values, and not its products
_WORTH_A_PASS = 1e3  # the standardised design's condition, above which QR may miss eleven digits


def polished(problem: Problem, factor: Factor, first: Solution) -> Solution:
    """The solution after measuring its residuals and scores in extra precision, if that helps."""
    width = problem.width
    norms = column_norms(problem.root(factor))
    in_range = (norms == 0) | ((norms > 1 / SAFE_NORM) & (norms < SAFE_NORM))
    if not (problem.source.traits.repeatable and in_range.all()):
        return first

    products = factor.centroid.rows * width * min(width, _BLAS_WIDTH)
    if products <= _CHEAP_PRODUCTS and width <= _CHEAP_WIDTH:
        return _refined(problem, factor, first, slices=3)
    condition = np.abs(first.sensitivity * norms[:width, None]).max(initial=0.0)
    if condition > _WORTH_A_PASS:
        return _refined(problem, factor, first, slices=2)
    return first


def _refined(problem: Problem, factor: Factor, first: Solution, slices: int) -> Solution:
    """Regresses the first solution's residuals on its scores, which are all but orthonormal.

    Each value is split into so many `slices`, whose products are exact.
    """
    k = first.sensitivity.shape[1]
    directions = to_scores_and_errors(first.sensitivity, first.coefficients).T.copy()

    origin, origin_low = problem.origin(factor.centroid)
    by = Preconditioner(origin, origin_low, directions, slices=slices)
    sums = accumulate(problem.source, by, part="thin", has_missing=factor.centroid.dropped > 0)
    gram = sums.gram(centred=problem.intercept)

    triangle = np.linalg.cholesky(gram[:k, :k])
    sensitivity = solve_triangular(triangle, first.sensitivity.T, lower=True).T
    amounts = solve_triangular(triangle, gram[:k, k:], lower=True)
    step = sensitivity @ amounts
    residual_squares = gram.diagonal()[k:] - np.square(amounts).sum(axis=0)

    # The intercept is a small difference of large terms, so those are added exactly.
    intercepts = _exact_product(directions[k:], origin, origin_low)
    if problem.intercept:
        intercepts += sums.means[k:]
    return Solution(
        coefficients=first.coefficients + step,
        intercepts=intercepts - origin[: problem.width] @ step,
        sensitivity=sensitivity,
        residual_norms=np.sqrt(np.maximum(residual_squares, 0.0)),
    )


def _exact_product(matrix: Floats, high: Floats, low: Floats) -> Floats:
    """`matrix @ (high + low)`, rounded only once."""
    point = [Fraction(a) + Fraction(b) for a, b in zip(high, low, strict=True)]
    sums = (sum(Fraction(c) * x for c, x in zip(row, point, strict=True)) for row in matrix)
    return np.array([float(exact) for exact in sums])
