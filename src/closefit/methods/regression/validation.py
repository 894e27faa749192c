"""Cross-validation from one pass: each fold is a summary, and a training set is their sum."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from operator import add
from typing import NamedTuple

import numpy as np

from closefit.engine import Factor, blas_for, nonzero
from closefit.engine.dense import compress
from closefit.engine.factor import require_room_for_factors
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, Source, golden_sequence
from closefit.types import Floats
from .leave_one_out import held_out_squares
from .path import Recipe

FOLDS = 10
LEAVE_ONE_OUT_UP_TO = 200


class Folds(NamedTuple):
    """Ten summaries, and one for each row while the rows are few."""

    tenths: list[Factor]
    rows: list[Factor] | None

    @classmethod
    def of(cls, block: Block) -> "Folds":
        # Every run of ten rows serves all folds, each run starting at another.
        runs, places = np.divmod(block.positions, FOLDS)
        fold = (places + (golden_sequence(runs) * FOLDS).astype(int)) % FOLDS
        tenths = [Factor.of(block.take(fold == f)) for f in range(FOLDS)]
        if sum(tenth.centroid.rows for tenth in tenths) > LEAVE_ONE_OUT_UP_TO:
            return cls(tenths, None)
        rows = map(Factor.of, block.complete().without_zero_weights().cut(1))
        return cls(tenths, list(rows))

    def plus(self, other: "Folds") -> "Folds":
        rows = None if self.rows is None or other.rows is None else self.rows + other.rows
        few = rows is not None and len(rows) <= LEAVE_ONE_OUT_UP_TO
        return Folds(list(map(add, self.tenths, other.tenths)), rows if few else None)


def split(source: Source) -> tuple[Factor, list[Factor]]:
    """The summary of all rows, and those of the folds."""
    require_room_for_factors(source)
    folds = source.fold(Folds.of, Folds.plus, bulky=len(source.columns) > 512)
    parts = folds.tenths if folds.rows is None else folds.rows
    return reduce(add, folds.tenths), [part for part in parts if part.centroid.rows]


def validate(folds: list[Factor], whole: Factor, recipe: Recipe, most: int) -> tuple[Floats, int]:
    """The (most + 1, q) RMS errors, and the fewest components within one error of the best."""
    squares = np.array(
        _by_rows(folds, whole, recipe, most) or _by_folds(folds, whole, recipe, most)
    )
    weights = np.array([fold.centroid.weight for fold in folds])
    rmse = np.sqrt(squares.sum(axis=0) / weights.sum())

    # Several responses count alike, whatever their units.
    losses = (squares / nonzero(rmse[0]) ** 2).sum(axis=2) / weights[:, None]
    mean = np.average(losses, axis=0, weights=weights)
    best = int(np.argmin(mean))
    variance = np.average((losses[:, best] - mean[best]) ** 2, weights=weights)
    limit = mean[best] + np.sqrt(variance / (len(folds) - 1)) + 1e-24
    return rmse, int(np.argmax(mean <= limit))


def _by_rows(folds: list[Factor], whole: Factor, recipe: Recipe, most: int) -> list[Floats] | None:
    """The held-out sums of squares for folds of one row, where the columns keep their scale."""
    plain = recipe.basis is None and not recipe.request.standardised
    if not (plain and most and len(folds) == whole.centroid.rows):
        return None
    with blas_for(recipe.width):
        path = replace(recipe, request=recipe.request._replace(leading=None)).path(whole)
        squares = [held_out_squares(row, whole, path, recipe, most) for row in folds]
    if sum(found is None for found in squares) > 3:
        return None
    return [
        _squared_errors(reduce(add, folds[:i] + folds[i + 1 :]), folds[i], recipe, most)
        if found is None
        else found
        for i, found in enumerate(squares)
    ]


def _by_folds(folds: list[Factor], whole: Factor, recipe: Recipe, most: int) -> list[Floats]:
    if len(whole.root) < recipe.width and recipe.basis is None and not recipe.request.standardised:
        folds, recipe = _in_row_space(folds, whole, recipe)

    def errors_on(pair: tuple[Factor, Factor]) -> Floats:
        return _squared_errors(*pair, recipe, most)

    return list(in_parallel(errors_on, zip(_training_sets(folds), folds, strict=True)))


def _training_sets(folds: list[Factor]) -> Iterator[Factor]:
    """For each fold, the sum of all the others."""
    later = list(accumulate(folds[:0:-1], add))
    yield later.pop()
    for earlier in accumulate(folds[:-1], add):
        yield earlier + later.pop() if later else earlier


def _squared_errors(training: Factor, held_out: Factor, recipe: Recipe, most: int) -> Floats:
    """(most + 1, q) The held-out sums of squared errors with 0, 1, 2, … components."""
    directions, amounts = recipe.path(training)
    centroid = held_out.centroid
    offset = training.centroid.step_to(centroid) if recipe.request.centred else centroid.high
    rows = np.vstack([held_out.root, np.sqrt(centroid.weight) * offset])
    scores, residuals = rows[:, : recipe.width] @ directions, rows[:, recipe.width :]
    squares = [np.square(residuals).sum(axis=0)]
    for j in range(most):
        if j < len(amounts):
            residuals = residuals - np.outer(scores[:, j], amounts[j])
        squares.append(np.square(residuals).sum(axis=0))
    return np.array(squares)


def _in_row_space(
    folds: list[Factor], whole: Factor, recipe: Recipe
) -> tuple[list[Factor], Recipe]:
    """Wide folds in the few coordinates that the rows span, which changes no component."""
    width = recipe.width
    span = np.linalg.qr(whole.root_for(centred=False)[:, :width].T)[0]

    def turned(rows: Floats) -> Floats:
        return np.concatenate([rows[..., :width] @ span, rows[..., width:]], axis=-1)

    def smaller(fold: Factor) -> Factor:
        centroid = fold.centroid
        mean = turned(whole.centroid.step_to(centroid) if recipe.request.centred else centroid.high)
        return Factor(replace(centroid, high=mean, low=0 * mean), compress(turned(fold.root)))

    epsilon = np.full(span.shape[1], recipe.epsilon.max())
    return list(map(smaller, folds)), replace(recipe, width=span.shape[1], epsilon=epsilon)
