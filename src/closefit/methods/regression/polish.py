"""Iterative refinement: one step makes least squares exact for the stored values (Björck, 1967)."""

from fractions import Fraction

import numpy as np
from scipy.linalg import solve_triangular

from closefit.engine import Factor, Preconditioner, accumulate, column_norms
from .problem import Problem, Solution

_CHEAP_PRODUCTS = 2**24
"""So few take no time, so the step is taken whatever the condition."""
_WORTH_A_PASS = 1e3
"""The condition number of the standardised design above which QR may miss eleven digits."""


def polished(problem: Problem, factor: Factor, first: Solution) -> Solution:
    """The solution after measuring its residuals and scores in extra precision, if that helps."""
    source, width, centroid = problem.source, problem.width, factor.centroid
    norms = column_norms(problem.root(factor))
    condition = np.abs(first.sensitivity * norms[:width, None]).max(initial=0.0)
    small = centroid.rows * width * min(width, 64) <= _CHEAP_PRODUCTS and width <= 256
    ordinary = np.all((norms < 1e100) & ((norms > 1e-100) | (norms == 0)))
    if not (source.traits.repeatable and ordinary and (small or condition > _WORTH_A_PASS)):
        return first

    k, count = first.sensitivity.shape[1], len(norms) - width
    directions = np.block(
        [[first.sensitivity.T, np.zeros((k, count))], [-first.coefficients.T, np.eye(count)]]
    )
    origin, low = centroid.high * problem.intercept, centroid.low * problem.intercept
    by = Preconditioner(origin, low, directions, slices=3 if small else 2)
    sums = accumulate(source, by, part="thin", has_missing=centroid.dropped > 0)
    gram = sums.gram(centred=problem.intercept)
    means = sums.means if problem.intercept else np.zeros(len(directions))

    triangle = np.linalg.cholesky(gram[:k, :k])
    sensitivity = solve_triangular(triangle, first.sensitivity.T, lower=True).T
    amounts = solve_triangular(triangle, gram[:k, k:], lower=True)
    step = sensitivity @ amounts
    residuals = np.sqrt(np.maximum(gram.diagonal()[k:] - np.square(amounts).sum(axis=0), 0.0))
    # The intercept is a small difference of large terms, so those are added exactly.
    point = [Fraction(a) + Fraction(b) for a, b in zip(origin, low, strict=True)]
    at_origin = [
        float(sum(Fraction(c) * x for c, x in zip(row, point, strict=True)))
        for row in directions[k:]
    ]
    intercepts = at_origin + means[k:] - origin[:width] @ step
    return Solution(first.coefficients + step, intercepts, sensitivity, residuals)
