"""`tls`: the closest hyperplane, with distances measured in each column's own error."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from closefit.engine import column_norms, nonzero, summarise, svd, triangle_of
from closefit.errors import ClosefitError
from closefit.types import EPSILON, Columns, Data, Floats, Missing
from ..checks import column_errors
from .domain import Domain
from .path import Path
from .problem import Solution, pose
from .result import Regression, model_of


def tls(
    X: Data,
    y: Data,
    *,
    error_sd: ArrayLike | Mapping[str, float] | None = None,
    intercept: bool = True,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
) -> Regression:
    """Total least squares, for noise in the predictors too (Golub and Van Loan, 1980).

    Args:
        X: n rows of m predictors.
        y: n values, or the name of a column of `X`.
        error_sd: The size of each column's error, up to a common factor; 0 for an exact column.
            Either m + 1 numbers with y's last, or a dict by name, where the rest have 1.
        intercept: Fit a constant term.
        sigma: Instead of `weights`: that factor for each row, as in `fit_flat`.

    The other arguments mean what they do in `pca`.

    Returns:
        The model, with its standard errors.

    Raises:
        ClosefitError: If the closest hyperplane is vertical or not unique.

    Examples:
        >>> cf.tls("examples/pearson.csv", "y").coefficients.round(4)
        array([-0.5456])
    """
    problem = pose(X, y, columns, exclude, weights, missing, bool(intercept), sigma)
    names, width = problem.source.columns, problem.width
    if len(names) > width + 1:
        raise ClosefitError("total least squares takes one response. Fit each by itself.")
    errors = column_errors(error_sd, names, 1.0)
    if not errors.any():
        raise ClosefitError("every column is said to be exact. Give at least one an error above 0.")
    whole = summarise(problem.source)
    root = problem.root(whole)
    root = np.vstack([root, np.zeros((max(len(names) - len(root), 0), len(names)))])

    norms = column_norms(root[:, :width])
    floor = np.hypot(norms, np.sqrt(whole.centroid.weight) * whole.centroid.high[:width])
    design = triangle_of(root[:, :width])
    noise = (10 * EPSILON * norms + 2 * problem.source.schema.epsilon[:width] * floor) / nonzero(
        norms
    )
    singular, vectors = svd(design / nonzero(norms))
    if singular[-1] <= np.abs(vectors[-1]) @ noise:
        raise _no_solution("the predictors are collinear or constant")

    normal, distance = _closest_hyperplane(root, errors)
    # In coordinates where the predictors are orthonormal, this much of them is not noise.
    inverse = solve_triangular(design, np.eye(width))
    noise_part = distance * errors[:width, None] * inverse
    signal = np.eye(width) - noise_part.T @ noise_part
    if np.linalg.eigvalsh(signal)[0] <= 1e-10:
        raise _no_solution("the closest hyperplane is parallel to the y axis, or not unique")

    coefficients = -normal[:width, None] / normal[width]
    residuals = column_norms(root[:, width:] - root[:, :width] @ coefficients)
    # The covariance for an error ratio that is known (Fuller, 1987).
    lean = noise_part.T @ (errors[:width] * normal[:width]) / np.linalg.norm(errors * normal)
    middle = np.linalg.cholesky(np.eye(width) - np.outer(lean, lean))
    sensitivity = inverse @ np.linalg.solve(signal, middle)
    intercepts = problem.intercepts(whole, coefficients)
    model = model_of(
        problem, "tls", whole, Solution(coefficients, intercepts, sensitivity, residuals)
    )
    plain = Path(inverse, coefficients, design.T, np.ones(width))
    model = replace(model, domain=Domain.in_theory(plain, whole.centroid.weight, design, model.n))
    if model.sigma is None:
        return model
    # A residual holds the errors of the predictors too.
    return replace(
        model, sigma=model.sigma * float(np.linalg.norm(errors * normal / normal[width]))
    )


def _closest_hyperplane(root: Floats, errors: Floats) -> tuple[Floats, float]:
    """Its normal, and the root of its sum of squares. Exact columns are regressed out first."""
    exact, noisy = np.flatnonzero(errors == 0), np.flatnonzero(errors)
    count = len(exact)
    triangle = triangle_of(root[:, [*exact, *noisy]])
    if not triangle.diagonal()[:count].all():
        raise _no_solution("the exact columns are collinear or constant")
    singular, vectors = svd(triangle[count:, count:] / errors[noisy])
    normal = np.empty(len(errors))
    normal[noisy] = vectors[-1] / errors[noisy]
    pull = triangle[:count, count:] @ normal[noisy]
    normal[exact] = -solve_triangular(triangle[:count, :count], pull)
    return normal, float(singular[-1])


def _no_solution(reason: str) -> ClosefitError:
    return ClosefitError(
        f"no total least squares solution exists: {reason}. Leave out a predictor, or use pcr."
    )
