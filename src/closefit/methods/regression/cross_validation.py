"""One cross-validation of a recipe under a scheme of folds. Its parts are computed on demand."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from closefit import arguments
from closefit.engine import ZERO, Factor, degrees_of_freedom, factors_by, rounding_norms, summarise
from closefit.errors import counted
from closefit.sources import Block, Derived, Source
from closefit.sources.head import Head
from closefit.types import Floats
from .folds import Folds
from .path import Path, Recipe
from .problem import Problem
from .residuals import Fit, Residuals
from .schemes import Scheme
from .time_order import serial_correlation
from .validation import Curve, OddRow

Wanted = int | Literal["auto"] | None  # a number of components, or None for all

_NEAR_THE_END = 2 / 3  # a choice beyond this share of the components tried calls for more
_SERIAL_ROWS = 2000  # give a serial correlation to 1/√2000, a ninth of the least that is reported
_NEGLIGIBLE_ERROR = 1e-9  # an error below this share of y's spread may be the rounding of the fit


@dataclass(frozen=True)
class CrossValidation:
    """The folds of a problem, the path of all its rows, and the errors in rows held out."""

    problem: Problem
    recipe: Recipe
    head: Head
    scheme: Scheme
    wanted: Wanted
    without: tuple[OddRow, ...] = ()  # rows that are left out of everything
    _surveys: dict[int, Residuals] = field(default_factory=dict, init=False)  # by k, a pass each

    @property
    def is_tall(self) -> bool:
        """Whether the rows are too many to hold, so that each fold is a summary."""
        return self.head.rest is not None

    @property
    def passes_once(self) -> bool:
        """Whether the rows beyond the head can be read only once."""
        return self.head.rest is not None and not self.head.rest.traits.repeatable

    @cached_property
    def _head_rows(self) -> Block:
        return _less_rows(self.head.rows, self.without)

    @cached_property
    def _tall_source(self) -> Source | None:
        if self.head.rest and self.without:
            return Derived(self.head.rest, partial(_less_rows, unwanted=self.without))
        return self.head.rest

    @cached_property
    def folds(self) -> Folds:
        assign = self.scheme.assigner()
        if self._tall_source:
            summaries = factors_by(self._tall_source, assign, self.head.rows)
            return Folds.of_summaries(summaries, self.problem.intercept)
        return Folds.of_rows(self._head_rows, assign, self.problem.intercept)

    @cached_property
    def whole(self) -> Factor:
        """The summary of all rows, from which the model is fitted."""
        source = self.problem.source
        if self.wanted != "auto" and self.recipe.method == "pcr" and source.traits.repeatable:
            return summarise(source)  # which has the digits that `pca` has
        whole = self.folds.whole
        if self.is_tall:
            return whole
        return Factor(replace(whole.centroid, dropped=self.head.dropped), whole.root)

    @property
    def path(self) -> Path:
        return self._path_and_curve[0]

    @property
    def curve(self) -> Curve:
        return self._path_and_curve[1]

    @cached_property
    def _path_and_curve(self) -> tuple[Path, Curve]:
        """Doubles the number of components for as long as more may help."""
        rank = degrees_of_freedom(self.whole.centroid.rows, self.problem.intercept)
        if self.wanted == "auto" and not self.is_tall:
            rank -= max(map(len, self.folds.members))  # so that every training set has them all
        limit = self.recipe.request.leading
        tried = limit or self.recipe.first_try
        while True:
            recipe = self.recipe.up_to(tried)
            path, held_out = recipe.cross_validate(self.whole, self.folds, max(rank, 0))
            curve = Curve.of(self.folds, held_out)
            has_more = not limit and curve.most == tried
            if not (has_more and curve.chosen > _NEAR_THE_END * curve.most):
                return path, curve
            tried = 2 * curve.most

    @property
    def k(self) -> int:
        """The number of components, as chosen or as given."""
        if self.wanted == "auto":
            return self.curve.chosen
        return checked_k(self.wanted, self.curve.most)

    @property
    def samples(self) -> float:
        """The number of rows, with replicates as one."""
        return self.scheme.size * self.whole.centroid.rows / len(self._head_rows)

    def residuals(self, k: int) -> Residuals:
        """The residuals under k components: of all rows, or of as many as can be had."""
        if self._tall_source is None or self.passes_once:
            return self._residuals_of_head(k)
        if k not in self._surveys:
            self._surveys[k] = Residuals.surveyed(self._fit(k), self._tall_source)
        return self._surveys[k]

    def _residuals_of_head(self, k: int, most: int | None = None) -> Residuals:
        if self.is_tall:
            return Residuals.fitted(self._fit(k), self._head_rows.take(slice(most)))
        return Residuals.held_out(self._fit(k), self._head_rows, self.folds, self.curve.held_out)

    def _fit(self, k: int) -> Fit:
        centroid = self.whole.centroid
        return Fit(self.path.first(k), centroid, self.problem.origin(centroid), self.samples)

    def bad_fits(self, k: int) -> list[OddRow]:
        """The rows whose error under k components chance does not explain."""
        return self.residuals(k).bad_fits(self._rounding)

    def serial_correlation(self, k: int) -> Floats:
        """(q,) The correlation of consecutive errors, or 0 where chance or rounding explains it."""
        errors = self._residuals_of_head(k, _SERIAL_ROWS).errors
        correlations = serial_correlation(errors, self.scheme.groups[: len(errors)])
        return np.where(self.curve.rmse[k] > self._rounding, correlations, 0.0)

    @cached_property
    def _rounding(self) -> Floats:
        """(q,) Errors below these sizes are rounding."""
        centroid = self.whole.centroid
        storage = rounding_norms(centroid, self.problem.source.schema.epsilon)[self.problem.width :]
        of_storage: Floats = ZERO * storage / np.sqrt(centroid.weight)
        of_fit: Floats = _NEGLIGIBLE_ERROR * self.curve.rmse[0]
        return of_fit + of_storage


def checked_k(wanted: int | None, rank: int) -> int:
    """The number of components that the user asked for, if the predictors have so many."""
    if wanted is None:
        return rank
    why = f" with {counted(rank, 'component')} in the predictors"
    return arguments.whole_number("k", wanted, 0, rank, why)


def _less_rows(block: Block, unwanted: tuple[OddRow, ...]) -> Block:
    is_unwanted = np.isin(block.positions, [odd.row for odd in unwanted])
    if not is_unwanted.any():
        return block
    return block.take(~is_unwanted)
