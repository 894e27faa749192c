"""What `pcr` and `pls` share: cross-validate the path, choose a point on it, and describe that."""

import operator
import sys
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from closefit import arguments
from closefit.engine import Factor, Summarised, degrees_of_freedom, nonzero, nothing_left, summarise
from closefit.errors import ClosefitError, counted, option
from closefit.inference.trimming import settle
from closefit.sources import Source
from closefit.sources.head import head_of
from closefit.types import Data, Floats
from ..checks import constant_columns
from .cross_validation import CrossValidation, Wanted, checked_k
from .domain import Domain
from .partial import importance
from .path import Path, Recipe
from .polish import polished
from .problem import Problem
from .residuals import MOST_NAMED, Residuals
from .result import Regression, model_of
from .schemes import BLOCKS, choose_scheme, labelled
from .validation import OddRow, Validation

Count = int | Literal["auto", "all"] | None
"""A number of components, "auto" to choose it by cross-validation, or "all" or None for all."""

_FEWEST_FOLDS = 3  # for the standard error of the error, unless the user asks for two
_SWAYING = 0.2  # bad fits with this share of the squared errors could decide k
_ROWS_PER_GROSS_ERROR = 10  # the search for them ends once one row in so many is left out
_SPARE_SAMPLES = 10  # however correlated, rows count as two samples a component and so many more


def calibrate(
    problem: Problem, recipe: Recipe, k: Count, *, max_k: int | None, groups: Data, folds: Data
) -> Regression:
    """Fits by a recipe, and cross-validates that if it can. The other arguments are as in `pcr`."""
    wanted = None if k == "all" else k
    recipe = recipe.up_to(_most_components(wanted, max_k))
    if isinstance(problem.source, Summarised) and wanted != "auto":
        return _unvalidated(problem, recipe, summarise(problem.source), wanted)

    validation = _cross_validation(problem, recipe, wanted, groups, folds)
    count = len(validation.folds)
    if folds is not None:
        if count < 2:
            raise _too_few(count, "fold")
    elif count < _FEWEST_FOLDS:
        if wanted == "auto":
            raise _too_few(count, validation.scheme.grouping.noun)
        return _unvalidated(problem, recipe, validation.whole, wanted)

    # Interleaved folds leak where errors drift from row to row. Contiguous ones do not.
    scheme = validation.scheme.respecting_time()
    is_new = scheme.in_blocks and not validation.scheme.in_blocks
    if is_new and not validation.passes_once and validation.serial_correlation(validation.k).any():
        validation = replace(validation, scheme=scheme)
    return _validated(validation)


def _most_components(wanted: Wanted, max_k: int | None) -> int | None:
    """How many components need to be found, or None for all."""
    if isinstance(wanted, str):
        arguments.one_of("k", wanted, ["auto", "all"])
        if max_k is not None:
            return arguments.whole_number("max_k", max_k, 1)
    elif wanted is not None:
        return max(arguments.whole_number("k", wanted, 0), 1)
    return None


def _too_few(count: int, noun: str) -> ClosefitError:
    return ClosefitError(
        f"cannot cross-validate on {counted(count, noun)}. Give more, or {option('k', 1)}."
    )


def _cross_validation(
    problem: Problem, recipe: Recipe, wanted: Wanted, groups: Data, folds: Data
) -> CrossValidation:
    """Reads the first rows, and chooses the folds by them."""
    source, label_names = labelled(problem.source, groups, folds)
    head = head_of(source)
    if not len(head.rows):
        raise nothing_left(problem.source, head.dropped)
    count_rows = None
    if head.rest:
        count_rows = partial(_count_rows, head.rest, len(head.rows))
    scheme = choose_scheme(
        head.rows, problem.width, label_names, groups=groups, folds=folds, count_rows=count_rows
    )
    return CrossValidation(problem, recipe, head, scheme, wanted)


def _count_rows(source: Source, seen: int) -> int:
    """A stream's length is unknown, so its folds take turns, each for as many rows as were seen."""
    if source.traits.repeatable:
        return source.count_rows(up_to=sys.maxsize)
    return BLOCKS * seen


def _without_gross_errors(validation: CrossValidation) -> CrossValidation:
    """Repeats a cross-validation without the bad fits, while those could have decided k."""
    if validation.wanted != "auto" or validation.passes_once:
        return validation
    rows = validation.whole.centroid.rows

    def gross_errors(current: CrossValidation) -> tuple[OddRow, ...]:
        if len(current.without) >= rows / _ROWS_PER_GROSS_ERROR:
            return current.without
        k = current.curve.best
        if current.is_tall:  # where each k costs a pass, and the chosen one is needed anyway
            k = current.k
        bad_fits = current.bad_fits(k)
        if sum(odd.size**2 for odd in bad_fits) > _SWAYING * current.whole.centroid.rows:
            return (*current.without, *bad_fits)
        return current.without

    def refit(current: CrossValidation, without: tuple[OddRow, ...]) -> CrossValidation | None:
        cleaner = replace(current, without=without)
        if len(cleaner.folds) < _FEWEST_FOLDS:
            return None
        return cleaner

    clean, _ = settle(
        validation,
        judge=gross_errors,
        refit=refit,
        same=operator.eq,
        last=validation.without,
        most=rows,
    )
    return clean


def _validated(found: CrossValidation) -> Regression:
    """All rows are fitted and counted in the error, but gross errors do not choose k."""
    problem, scheme = found.problem, found.scheme
    clean = _without_gross_errors(found)
    k = min(clean.k, found.curve.most)
    bad_fits = sorted([*clean.without, *clean.bad_fits(k)], key=lambda odd: -odd.size)

    serial = found.serial_correlation(k)
    # What the errors are worth as independent ones, if they follow a first-order autoregression.
    effective = found.samples * (1 - serial.max()) / (1 + serial.max())
    samples = min(max(effective, 2 * k + _SPARE_SAMPLES), found.samples)
    residuals = found.residuals(k)
    residuals = replace(residuals, fit=residuals.fit._replace(samples=samples))
    measured = residuals.block.floats()[:, problem.width :]
    is_least_squares = found.wanted in (None, problem.width)
    are_independent = not (scheme.grouping.keys or scheme.in_blocks)
    validation = Validation(
        scheme=scheme.words(len(found.folds)),
        samples=samples,
        replicates=len(found.head.rows) / scheme.size,
        noise=problem.per_response(_noise(found, residuals, bad_fits)),
        serial_correlation=problem.per_response(serial),
        rows=residuals.block.positions,
        measured=np.array(problem.column_per_response(measured)),
        residuals=problem.column_per_response(residuals.errors),
        bad_fits=tuple(bad_fits[:MOST_NAMED]),
        high_leverage=tuple(residuals.high_leverage()),
        ignored=len(clean.without),
        chose_k=found.wanted == "auto",
        plain=is_least_squares and are_independent,
    )

    path = found.path.first(k)
    t2, q = residuals.t2[residuals.typical], residuals.q[residuals.typical]
    model = _model(problem, found.recipe, found.whole, path, found.wanted)
    notes = model.notes
    if found.passes_once:
        searched = len(residuals.block)
        notes += (f"Only the first {searched:,} rows of the stream were searched for bad fits.",)
    return replace(
        model,
        notes=notes,
        cv_rmse=problem.column_per_response(found.curve.rmse),
        folds=len(found.folds),
        validation=validation,
        domain=Domain.observed(path, found.whole.centroid.weight, t2, q, samples),
    )


def _noise(found: CrossValidation, residuals: Residuals, bad_fits: list[OddRow]) -> Floats:
    """(q,) The standard deviation of an ordinary row's error, at no leverage."""
    is_bad = np.isin(residuals.block.positions, [odd.row for odd in bad_fits])
    noise = residuals.rms(residuals.typical & ~is_bad)
    if found.is_tall:  # these rows were fitted, so they err less than rows held out
        path = residuals.fit.path
        solution = found.problem.solution(found.whole, path.coefficients, path.directions)
        held_out_norms = found.curve.rmse[path.k] * np.sqrt(found.whole.centroid.weight)
        noise *= np.maximum(held_out_norms / nonzero(solution.residual_norms), 1)
    return noise


def _unvalidated(problem: Problem, recipe: Recipe, whole: Factor, wanted: int | None) -> Regression:
    """The model where no row can be held out, since there are too few or only their summary."""
    centroid = whole.centroid
    predictors = problem.root(whole)[:, : problem.width]
    path = recipe.path(whole)
    rank = min(path.k, degrees_of_freedom(centroid.rows, problem.intercept))
    path = path.first(checked_k(wanted, rank))
    domain = Domain.in_theory(path, centroid.weight, predictors, centroid.n)
    return replace(_model(problem, recipe, whole, path, wanted), domain=domain)


def _model(
    problem: Problem, recipe: Recipe, whole: Factor, path: Path, wanted: Wanted
) -> Regression:
    solution = problem.solution(whole, path.coefficients, path.directions)
    if wanted in (None, problem.width) and recipe.method == "pcr":  # which is least squares
        solution = polished(problem, whole, solution)
    model = model_of(problem, recipe.method, whole, solution)
    unscaled = constant_columns(problem.source.columns, recipe.constant(whole))
    return replace(model, vip=importance(path), notes=(*model.notes, *unscaled))
