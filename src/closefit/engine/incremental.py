"""A summary of rows that grows by batches, at the speed of one pass over all of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from closefit.sources import ArraySource, Source
from closefit.types import EPSILON, Floats
from . import tuning
from .centroid import Centroid
from .dense import blas_for, gram_root
from .factor import Factor, Root, Summarised, judged_root, require_room_for_factors
from .gram.accumulator import Accumulator, accumulate, gram_of
from .gram.preconditioner import Preconditioner
from .refinement.pilot import precondition, with_squaring_error
from .refinement.solving import solve
from .select import summarise
from .spectrum import ZERO, Request, Spectrum
from .summing import SAFE_NORM, TOLERANCE, squaring_error
from .vectors import column_norms

_GROWTH = 10.0  # how far later rows may outweigh the pilot's, which aims so much higher to match
_LARGEST_NORM = 1e150  # keeps a budget of squares below the largest float64, which is 1.8e308
_WAITING_ROWS = 2  # per column, before a merge, which then at least halves them
_BOUNDING_ROWS = 4  # per wanted component, the rows of a root that bound it from below


class Batches(ABC):
    """The rows of all batches so far. Adding one gives a new summary, and leaves this one alone."""

    @staticmethod
    def of(batch: Source, leading: int | None = None) -> "Batches":
        """A first batch. With many columns, only the `leading` components need stay accurate."""
        if len(batch.columns) <= tuning.PILOT_WIDTH:
            return NarrowBatches(summarise(batch))
        if isinstance(batch, Summarised):
            return WideBatches((batch.factor,), leading)
        return WideBatches((), leading).plus(batch)

    @abstractmethod
    def plus(self, batch: Source) -> "Batches":
        """The summary with these rows too. They must be repeatable."""

    @abstractmethod
    def factor(self) -> Factor:
        """The factor of all rows so far."""

    def compact_factor(self) -> Factor:
        """The factor of all rows so far, with no more rows than columns in its root."""
        return self.factor()

    @abstractmethod
    def _counts(self) -> Sequence[Centroid | Accumulator]:
        """Parts that together count every row once."""

    @property
    def n(self) -> int:
        """The `Centroid.n` of all rows, without the cost of merging their means."""
        return sum(part.n for part in self._counts())

    @property
    def dropped(self) -> int:
        """The number of rows that were left out for a missing value."""
        return sum(part.dropped for part in self._counts())


class Stage(NamedTuple):
    """A preconditioner that earlier rows gave, and how long it serves."""

    by: Preconditioner
    pilot: Spectrum
    budget: Floats
    """The most that each column, preconditioned or not, may add up to in squares."""
    request: Request = Request()
    """Is standardised, or small columns would drown in the rounding of the components."""

    @classmethod
    def after(cls, settled: Factor, batch: Source) -> Self:
        """The stage that starts with this batch, and has the settled rows as its pilot sample."""
        request = with_squaring_error(batch, Request(standardised=True))
        with blas_for(len(settled.centroid.high)):
            pilot = Spectrum.of(settled, request)
            by = precondition(pilot, request._replace(tolerance=TOLERANCE / _GROWTH))
            thin_norms = column_norms(settled.root @ by.directions.T)
        rounding = EPSILON * np.abs(by.directions) @ pilot.norms
        norms = np.concatenate([pilot.norms, thin_norms + rounding]).clip(max=_LARGEST_NORM)
        # Rows that pass once are promised no more than plain products give.
        return cls(by._replace(slices=1), pilot, _GROWTH * norms**2, request)

    def factor_of(self, sums: Accumulator) -> Factor:
        """The factor of later rows, whose error is that of the pilot's rows and them together."""
        pilot, by = self.pilot, self.by
        later = solve(sums, pilot, self.request, units=pilot.units).spectrum
        # For each of the pilot's components: the size of its terms, and its size in all rows.
        own_sizes, thin_sizes = np.split(np.sqrt(sums.squares), [len(pilot.norms)])
        terms = column_norms((pilot.vectors * (own_sizes / pilot.units)).T)
        terms[by.thin] = thin_sizes / column_norms((by.directions * pilot.units).T)
        added = column_norms(later.singular[:, None] * later.vectors @ pilot.vectors.T)
        real = pilot.singular > ZERO * pilot.rounding
        condition = (terms[real] / np.hypot(pilot.singular, added)[real]).max(initial=0.0)
        error = self.request.squaring_error * EPSILON * float(condition) ** 2
        # A column that only seems constant in these rows must keep its part of their rounding.
        return replace(replace(later, norms=pilot.norms).factor(), error=error)


@dataclass(frozen=True)
class NarrowBatches(Batches):
    """Earlier rows as a factor, and later ones in an accumulator.

    The earlier rows are the pilot sample, and further batches only add their products. That is safe
    until they outweigh those rows; then the preconditioner is chosen anew.
    """

    settled: Factor
    stage: Stage | None = None
    pending: Accumulator | None = None

    def plus(self, batch: Source) -> Batches:
        width, rows = len(batch.columns), self.settled.centroid.rows
        if width <= tuning.PILOT_WIDTH and rows > 2 * width:
            stage = self.stage or Stage.after(self.settled, batch)
            expected_rows = max(batch.traits.rows or 0, int(_GROWTH * rows))
            sums = accumulate(batch, stage.by, expected_rows=expected_rows)
            if self.pending is not None:
                sums = self.pending + sums
            if stage.by.equilibration is None and (sums.squares <= stage.budget).all():
                return NarrowBatches(self.settled, stage, sums)
        return NarrowBatches(self.factor() + summarise(batch))

    def factor(self) -> Factor:
        return self._merged

    @cached_property
    def _merged(self) -> Factor:
        if self.stage is None or self.pending is None or not self.pending.rows:
            return self.settled
        with blas_for(len(self.pending.totals)):
            return self.settled + self.stage.factor_of(self.pending)

    def _counts(self) -> Sequence[Centroid | Accumulator]:
        if self.pending is None:
            return [self.settled.centroid]
        return [self.settled.centroid, self.pending]


@dataclass(frozen=True)
class WideBatches(Batches):
    """Batches of many columns, which wait as centred rows until they repay a merge."""

    parts: tuple[Factor, ...]
    """Factors whose roots are centred rows, after one that may stand for many more."""
    leading: int | None
    """How many components must stay accurate; None for all."""

    def plus(self, batch: Source) -> Batches:
        require_room_for_factors(batch)
        parts = self.parts
        for block in batch.blocks():
            parts += (Factor.of_rows(block),)
            if sum(len(part.root) for part in parts) > _WAITING_ROWS * len(batch.columns):
                parts = (WideBatches(parts, self.leading).compact_factor(),)
        return WideBatches(parts, self.leading)

    def factor(self) -> Factor:
        return Factor.stacked(self.parts)

    def compact_factor(self) -> Factor:
        factor = self.factor()
        rows, width = factor.root.shape
        if rows <= width:
            return factor
        return factor.merged_into(_leading_root(factor.root, self.leading))

    def _counts(self) -> Sequence[Centroid | Accumulator]:
        return [part.centroid for part in self.parts]


def _leading_root(rows: Floats, leading: int | None) -> Root:
    """A root of rowsᵀ·rows: by plain Cholesky, if squaring leaves the `leading` values accurate."""
    block = ArraySource(rows).gather()
    if leading:
        largest_norm = column_norms(rows).max()
        if 1 / SAFE_NORM < largest_norm < SAFE_NORM:
            root = gram_root(gram_of(rows))
            error = squaring_error(rows, block) * EPSILON * largest_norm**2
            # No eigenvalue of the root's largest rows exceeds the same one of all rows.
            largest = root[np.argsort(-np.vecdot(root, root))[: _BOUNDING_ROWS * leading]]
            bounds = np.linalg.eigvalsh(largest @ largest.T)
            if len(bounds) >= leading and error < TOLERANCE * bounds[-leading]:
                return Root(root, error / bounds[-leading], 0.0)
    return judged_root(rows, block)
