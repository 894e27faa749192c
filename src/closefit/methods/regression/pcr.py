"""`pcr`: where the design is singular, solve in its leading components only."""

from dataclasses import replace
from typing import Literal

from closefit import arguments
from closefit.engine import Factor, Request, blas_for, column_norms, summarise
from closefit.errors import ClosefitError, counted, listing, option
from closefit.inputs import open_source
from closefit.sources import default_names
from closefit.types import Columns, Data
from ..pca.result import PCA
from .path import Path, Recipe
from .polish import polished
from .problem import Problem, Solution, pose
from .result import Regression
from .validation import split, validate


def pcr(
    X: Data,
    y: Data,
    k: int | Literal["auto", "all"] | None = "auto",
    *,
    scale: bool = False,
    intercept: bool = True,
    weights: Data = None,
    sigma: Data = None,
    basis: PCA | None = None,
    max_k: int | None = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
) -> Regression:
    """Regresses y on the leading principal components of X (Massy, 1965).

    Args:
        X: n rows of m predictors.
        y: n values, n rows of several responses, or the names of columns of `X`.
        k: How many components. "auto" takes the fewest whose cross-validated error is within
            one standard error of the least. None or "all" is least squares, of minimum norm.
        scale: Standardise the predictors before finding their components.
        intercept: Fit a constant term.
        sigma: Instead of `weights`: the standard deviation of y in each row, as in `fit_flat`.
        basis: Use this model's columns, scale and components instead of finding new ones.
        max_k: The most components that "auto" tries.

    The other arguments mean what they do in `pca`.
    """
    X = open_source(X)
    if basis is not None and columns is None and set(basis.columns) <= set(X.columns):
        columns = basis.columns
    problem = pose(X, y, columns, exclude, weights, missing, bool(intercept), sigma)
    k = None if k == "all" else k
    if isinstance(k, str):
        arguments.one_of("k", k, ["auto", "all"])
        most = None if max_k is None else arguments.whole_number("max_k", max_k, 1)
        return _cross_validated(problem, _recipe(problem, X.schema.named, scale, basis, most))

    most = None if k is None else arguments.whole_number("k", k, 0)
    whole, recipe = summarise(problem.source), _recipe(problem, X.schema.named, scale, basis, most)
    path = _path(problem, whole, recipe)
    rank = len(path.amounts)
    why = f" with {counted(rank, 'component')} in the predictors"
    count = rank if k is None else arguments.whole_number("k", k, 0, rank, why)
    solution = _solution(problem, whole, path, count)
    if k in (None, problem.width):
        solution = polished(problem, whole, solution)
    return problem.result("pcr", whole, solution, recipe.constant(whole))


def _cross_validated(problem: Problem, recipe: Recipe) -> Regression:
    whole, folds = split(problem.source)
    path = _path(problem, whole, recipe)
    if len(folds) < 3:
        raise ClosefitError(
            f"cannot cross-validate on {counted(len(folds), 'row')}. Give {option('k', 1)}."
        )
    training_rows = whole.centroid.rows - max(fold.centroid.rows for fold in folds)
    most = min(len(path.amounts), training_rows - problem.intercept)
    cv_rmse, count = validate(folds, whole, recipe, most)
    model = problem.result(
        "pcr", whole, _solution(problem, whole, path, count), recipe.constant(whole)
    )
    return replace(model, cv_rmse=cv_rmse[:, 0] if problem.single else cv_rmse, folds=len(folds))


def _recipe(
    problem: Problem, named: bool, scale: bool, basis: PCA | None, most: int | None
) -> Recipe:
    width, axes = problem.width, None
    if basis is not None:
        columns = problem.source.columns[:width]
        by_position = not named or basis.columns == default_names(width)
        if len(basis.columns) != width or not (by_position or columns == basis.columns):
            raise ClosefitError(f"X must have the columns of the basis: {listing(basis.columns)}.")
        axes = basis.components / basis.scale
    request = Request(problem.intercept, standardised=bool(scale) and basis is None, leading=most)
    return Recipe(width, request, problem.source.schema.epsilon[:width], axes)


def _path(problem: Problem, whole: Factor, recipe: Recipe) -> Path:
    problem.root(whole)  # refuses data without a row
    with blas_for(problem.width):
        return recipe.path(whole)


def _solution(problem: Problem, whole: Factor, path: Path, count: int) -> Solution:
    root, directions = problem.root(whole), path.directions[:, :count]
    coefficients = directions @ path.amounts[:count]
    residuals = column_norms(root[:, problem.width :] - root[:, : problem.width] @ coefficients)
    return Solution(coefficients, problem.intercepts(whole, coefficients), directions, residuals)
