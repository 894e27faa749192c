"""A summary that grows by batches, at the speed of one pass over all of them.

The rows so far are the pilot sample, and further batches only add their products. That is safe
until they outweigh those rows; then the preconditioner is chosen anew.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from closefit.sources import Source
from closefit.types import EPSILON, Floats
from .. import tuning
from ..dense import blas_for
from ..factor import Factor, Summarised
from ..select import summarise
from ..spectrum import TOLERANCE, Request, Spectrum
from ..vectors import column_norms
from .preconditioner import Preconditioner, precondition
from .products import Products, measure
from .solving import solve
from .wide_batches import WideBatches

_GROWTH = 10.0


class Stage(NamedTuple):
    """A preconditioner, and how long it serves."""

    by: Preconditioner
    pilot: Spectrum
    budget: Floats
    """The most that each column, preconditioned or not, may add up to in squares."""


@dataclass(frozen=True)
class Batches:
    """Some rows as a factor, and later ones as products."""

    settled: Factor
    stage: Stage | None = None
    pending: Products | None = None

    @classmethod
    def of(cls, batch: Source, leading: int | None = None) -> "Batches | WideBatches":
        """A first batch. With many columns, only the `leading` components need stay accurate."""
        if len(batch.columns) <= tuning.PILOT_WIDTH:
            return cls(summarise(batch))
        if isinstance(batch, Summarised):
            return WideBatches((batch.factor,), leading)
        return WideBatches((), leading).plus(batch)

    def plus(self, batch: Source) -> "Batches":
        """The summary with these rows too. They must be repeatable."""
        width, rows = len(batch.columns), self.settled.centroid.rows
        if width <= tuning.PILOT_WIDTH and rows > 2 * width:
            stage = self.stage or self._next_stage()
            products = measure(batch, stage.by, rows_in_all=int(_GROWTH * rows))
            products = self.pending.plus(products) if self.pending else products
            if (
                stage.by.equilibration is None
                and (products.gram.diagonal()[1:] <= stage.budget).all()
            ):
                return Batches(self.settled, stage, products)
        return Batches(self.factor + summarise(batch))

    @property
    def n(self) -> int:
        """As `Centroid.n`, without solving."""
        settled, pending = self.settled.centroid, self.pending or Products(0, 0, np.zeros((1, 1)))
        if settled.relative or pending.relative:
            return settled.rows + pending.rows
        return round(settled.weight + float(pending.gram[0, 0]))

    @property
    def dropped(self) -> int:
        return self.settled.centroid.dropped + (self.pending.dropped if self.pending else 0)

    @cached_property
    def factor(self) -> Factor:
        if not (self.stage and self.pending and self.pending.rows):
            return self.settled
        with blas_for(len(self.pending.gram)):
            later = solve(self.pending, self.stage.by, self.stage.pilot, Request()).spectrum
            return self.settled + later.factor()

    @property
    def compact(self) -> Factor:
        return self.factor

    def _next_stage(self) -> Stage:
        with blas_for(len(self.settled.centroid.high)):
            pilot = Spectrum.of(self.settled, Request())
            by = precondition(pilot, Request(tolerance=TOLERANCE / _GROWTH))
            along = column_norms(self.settled.root @ by.directions.T)
        rounding = EPSILON * np.abs(by.directions) @ pilot.norms
        sizes = np.concatenate([pilot.norms, along + rounding]).clip(max=1e150)
        # Rows that pass once are promised no more than plain products give.
        return Stage(by._replace(slices=1), pilot, _GROWTH * sizes**2)
