"""What `pcr` and `pls` share: validate the path, choose a point on it, and describe the model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from closefit import arguments
from closefit.engine import (
    Centroid,
    Factor,
    Summarised,
    column_norms,
    nonzero,
    nothing_left,
    summarise,
)
from closefit.engine.centroid import rounding_norms
from closefit.engine.gram.groups import factors_by
from closefit.errors import ClosefitError, counted, option
from closefit.sources import Block, Derived, Source
from closefit.sources.head import Head, head_of
from closefit.types import Data, Floats
from .domain import Domain
from .folds import Folds
from .partial import importance
from .path import Path, Recipe
from .polish import polished
from .problem import Problem, Solution
from .result import Regression, model_of
from .schemes import Scheme, choose_scheme, labelled, serial_correlation
from .validation import Curve, Errors, OddRow, Validation

Count = int | Literal["auto", "all"] | None
_SERIAL_ROWS = 2000
_SWAYING = 0.2
"""The share of the squared errors from which bad fits could decide the number of components."""


def calibrate(
    problem: Problem, recipe: Recipe, k: Count, max_k: int | None, groups: Data, folds: Data
) -> Regression:
    """The arguments are those of `pcr`."""
    k = None if k == "all" else k
    if isinstance(k, str):
        arguments.one_of("k", k, ["auto", "all"])
        recipe = recipe.up_to(None if max_k is None else arguments.whole_number("max_k", max_k, 1))
    else:
        recipe = recipe.up_to(None if k is None else max(arguments.whole_number("k", k, 0), 1))
    if isinstance(problem.source, Summarised) and k != "auto":
        return _unvalidated(problem, recipe, summarise(problem.source), k)

    source, names = labelled(problem.source, groups, folds)
    head = head_of(source)
    if not len(head.rows):
        raise nothing_left(problem.source, head.dropped)
    rows = partial(_rows_in, head.rest, len(head.rows)) if head.rest else None
    scheme = choose_scheme(head.rows, problem.width, names, groups, folds, rows)
    trial = _Trial(problem, recipe, head, scheme, k)
    if len(trial.folds) < (3 if folds is None else 2):
        if k != "auto" and folds is None:
            return _unvalidated(problem, recipe, trial.whole, k)
        parts = counted(
            len(trial.folds),
            "fold" if folds is not None else "group" if scheme.grouping.keys else "row",
        )
        raise ClosefitError(f"cannot cross-validate on {parts}. Give more, or {option('k', 1)}.")
    in_blocks, can_repeat = scheme.respecting_time(), source.traits.repeatable or not head.rest
    if (
        in_blocks.in_blocks > scheme.in_blocks
        and can_repeat
        and trial.serial_correlation(trial.count).any()
    ):
        trial = replace(trial, scheme=in_blocks)
    return _validated(trial)


def _rows_in(source: Source, seen: int) -> int:
    """A stream's length is unknown, so its blocks take turns."""
    return source.count_rows(2**62) if source.traits.repeatable else 5 * seen


@dataclass(frozen=True)
class _Trial:
    """One cross-validation, perhaps `without` some rows."""

    problem: Problem
    recipe: Recipe
    head: Head
    scheme: Scheme
    k: Count
    without: tuple[OddRow, ...] = ()

    def _kept(self, block: Block) -> Block:
        return _less_rows(block, [odd.row for odd in self.without])

    @cached_property
    def rest(self) -> Source | None:
        rest, rows = self.head.rest, [odd.row for odd in self.without]
        return Derived(rest, partial(_less_rows, rows=rows)) if rest and rows else rest

    @cached_property
    def folds(self) -> Folds:
        assign, centred = self.scheme.assigner(), self.problem.intercept
        if self.rest:
            return Folds.of_summaries(factors_by(self.rest, assign, self.head.rows), centred)
        return Folds.of_rows(self._kept(self.head.rows), assign, centred)

    @cached_property
    def whole(self) -> Factor:
        source, whole = self.problem.source, self.folds.whole
        if self.k != "auto" and self.recipe.method == "pcr" and source.traits.repeatable:
            return summarise(source)  # which has the digits that `pca` has
        dropped = whole.centroid.dropped if self.rest else self.head.dropped
        return Factor(replace(whole.centroid, dropped=dropped), whole.root)

    @cached_property
    def _longest(self) -> tuple[Path, Curve]:
        """The path and its errors, for as long as more components may help."""
        recipe, folds, wanted = self.recipe, self.folds, self.recipe.request.leading
        training = self.whole.centroid.rows - self.problem.intercept
        training -= 0 if self.rest or self.k != "auto" else max(map(len, folds.members))
        tried = wanted or recipe.first_try
        while True:
            path, held_out = recipe.up_to(tried).validated(self.whole, folds, max(training, 0))
            curve = Curve.of(folds, held_out)
            most = len(curve.rmse) - 1
            if wanted or most != tried or 3 * curve.chosen <= 2 * most:
                return path, curve
            tried = 2 * most

    @property
    def path(self) -> Path:
        return self._longest[0]

    @property
    def curve(self) -> Curve:
        return self._longest[1]

    @property
    def count(self) -> int:
        most = len(self.curve.rmse) - 1
        return self.curve.chosen if self.k == "auto" else _checked(self.k, most)

    @property
    def samples(self) -> float:
        return self.scheme.size * self.whole.centroid.rows / len(self._kept(self.head.rows))

    @cached_property
    def _found(self) -> dict[int, Errors]:
        return {}

    def errors(self, k: int) -> Errors:
        """Those of all rows, or of the most extreme and a sample."""
        if self.rest and self.rest.traits.repeatable:
            if k not in self._found:
                self._found[k] = Errors.surveyed(self.rest, *self._model(k))
            return self._found[k]
        return self._of_head(k)

    def _of_head(self, k: int, most: int | None = None) -> Errors:
        rows = self._kept(self.head.rows)
        if self.rest:
            return Errors.fitted(rows.take(slice(most)), *self._model(k))
        return Errors.held_out(rows, self.curve, k, self.samples)

    def _model(self, k: int) -> tuple[Path, Centroid, bool, float]:
        return self.path.first(k), self.whole.centroid, self.problem.intercept, self.samples

    @cached_property
    def floor(self) -> Floats:
        """Errors below this are rounding."""
        centroid, own = self.whole.centroid, slice(self.problem.width, None)
        storage = rounding_norms(centroid, self.problem.source.schema.epsilon)[own]
        floor: Floats = 1e-9 * self.curve.rmse[0] + 10 * storage / np.sqrt(centroid.weight)
        return floor

    def bad_fits(self, k: int) -> list[OddRow]:
        errors = self.errors(k)
        return errors.named(errors.misfits(self.floor))

    def serial_correlation(self, k: int) -> Floats:
        residuals = self._of_head(k, _SERIAL_ROWS).residuals
        found = serial_correlation(residuals, self.scheme.groups[: len(residuals)])
        return np.where(self.curve.rmse[k] > self.floor, found, 0.0)

    def swaying_rows(self) -> list[OddRow]:
        """The bad fits, if they hold so much of the error that they could have decided k."""
        if self.k != "auto" or (self.rest and not self.rest.traits.repeatable):
            return []
        odd = self.bad_fits(self.count if self.rest else self.curve.best)
        return odd if sum(row.size**2 for row in odd) > _SWAYING * self.whole.centroid.rows else []


def _less_rows(block: Block, rows: list[int]) -> Block:
    unwanted = np.isin(block.positions, rows)
    return block.take(~unwanted) if unwanted.any() else block


def _checked(k: Count, rank: int) -> int:
    why = f" with {counted(rank, 'component')} in the predictors"
    return rank if k is None else arguments.whole_number("k", k, 0, rank, why)


def _validated(trial: _Trial) -> Regression:
    """All rows are fitted and counted in the error, but gross ones do not choose k."""
    problem, clean = trial.problem, trial
    while len(clean.without) < trial.whole.centroid.rows / 10 and (odd := clean.swaying_rows()):
        if len((cleaner := replace(clean, without=(*clean.without, *odd))).folds) < 3:
            break
        clean = cleaner
    k = min(clean.count, len(trial.curve.rmse) - 1)
    bad_fits = sorted([*clean.without, *clean.bad_fits(k)], key=lambda row: -row.size)

    serial, rmse = trial.serial_correlation(k), trial.curve.rmse
    # Errors that follow each other are worth fewer independent ones.
    worth = trial.samples * (1 - serial.max()) / (1 + serial.max())
    samples = min(max(worth, 2 * k + 10), trial.samples)
    errors = replace(trial.errors(k), samples=samples)
    sound = errors.typical & ~np.isin(errors.block.positions, [row.row for row in bad_fits])
    noise = errors.rms(sound)
    if trial.rest:  # whose rows were not held out
        fitted = _solution(problem, trial.whole, trial.path.first(k)).residuals
        noise *= np.maximum(rmse[k] * np.sqrt(trial.whole.centroid.weight) / nonzero(fitted), 1)
    measured = errors.block.floats()[:, problem.width :]
    validation = Validation(
        scheme=trial.scheme.words(len(trial.folds)),
        samples=samples,
        replicates=len(trial.head.rows) / trial.scheme.size,
        noise=problem.per_response(noise),
        serial_correlation=problem.per_response(serial),
        rows=errors.block.positions,
        measured=np.array(measured[:, 0] if problem.single else measured),
        residuals=errors.residuals[:, 0] if problem.single else errors.residuals,
        bad_fits=tuple(bad_fits[:100]),
        high_leverage=tuple(errors.named(errors.leverages(k))),
        ignored=len(clean.without),
        chose_k=trial.k == "auto",
        plain=trial.k in (None, problem.width)
        and not (trial.scheme.grouping.keys or trial.scheme.in_blocks),
    )
    path, typical = trial.path.first(k), errors.typical
    model = _model(problem, trial.recipe, trial.whole, path, trial.k)
    unjudged = (
        f"Only the first {len(errors.block):,} rows of the stream were searched for bad fits."
    )
    passed_once = bool(trial.rest and not trial.rest.traits.repeatable)
    distances = errors.t2[typical], errors.q[typical]
    return replace(
        model,
        notes=model.notes + (unjudged,) * passed_once,
        cv_rmse=rmse[:, 0] if problem.single else rmse,
        folds=len(trial.folds),
        validation=validation,
        domain=Domain.observed(path, trial.whole.centroid.weight, *distances, samples),
    )


def _unvalidated(problem: Problem, recipe: Recipe, whole: Factor, k: Count) -> Regression:
    predictors, centroid = problem.root(whole)[:, : problem.width], whole.centroid
    path = recipe.path(whole)
    path = path.first(_checked(k, min(len(path.amounts), centroid.rows - problem.intercept)))
    domain = Domain.in_theory(path, centroid.weight, predictors, centroid.n)
    return replace(_model(problem, recipe, whole, path, k), domain=domain)


def _model(problem: Problem, recipe: Recipe, whole: Factor, path: Path, k: Count) -> Regression:
    solution = _solution(problem, whole, path)
    if k in (None, problem.width) and recipe.method == "pcr":
        solution = polished(problem, whole, solution)
    model = model_of(problem, recipe.method, whole, solution, recipe.constant(whole))
    return replace(model, vip=importance(path))


def _solution(problem: Problem, whole: Factor, path: Path) -> Solution:
    root, coefficients = problem.root(whole), path.directions @ path.amounts
    residuals = column_norms(root[:, problem.width :] - root[:, : problem.width] @ coefficients)
    return Solution(
        coefficients, problem.intercepts(whole, coefficients), path.directions, residuals
    )
