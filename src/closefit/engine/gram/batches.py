"""A summary that grows by batches, at the speed of one pass over all of them.

The rows so far aim a lens, and further batches only add their products through it. That is safe
until they outweigh the rows that it was aimed with; then it is aimed anew.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from closefit.engine.factor import Factor
from closefit.engine.gram.estimate import solve
from closefit.engine.gram.preconditioner import Aim, aim_at
from closefit.engine.gram.products import Lens, Products
from closefit.engine.select import summarise
from closefit.engine.spectrum import TOLERANCE, Request, Spectrum
from closefit.engine.vectors import column_lengths
from closefit.runtime.blas import blas_for
from closefit.sources import Source
from closefit.types import EPSILON, Floats, Mask

_GROWTH = 10.0
_WIDEST = 256


class Aimed(NamedTuple):
    lens: Lens
    probed: Mask
    rough: Spectrum
    budget: Floats
    """The most that each column and probe may add up to in squares."""


@dataclass(frozen=True)
class Batches:
    """Some rows as a factor, and later ones as products."""

    settled: Factor
    aimed: Aimed | None = None
    pending: Products | None = None

    def plus(self, batch: Source) -> "Batches":
        """The summary with these rows too. They must be repeatable."""
        width, rows = len(batch.columns), self.settled.centroid.rows
        if width <= _WIDEST and rows > 2 * width:
            aimed = self.aimed or self._aim()
            products = aimed.lens.measure(batch, rows_in_all=int(_GROWTH * rows))
            products = self.pending.plus(products) if self.pending else products
            if aimed.lens.gains is None and (products.gram.diagonal()[1:] <= aimed.budget).all():
                return Batches(self.settled, aimed, products)
        return Batches(self.factor + summarise(batch))

    @property
    def weight(self) -> float:
        """The total weight of the rows."""
        pending = float(self.pending.gram[0, 0]) if self.pending else 0.0
        return self.settled.centroid.weight + pending

    @property
    def dropped(self) -> int:
        """The rows that had a gap."""
        return self.settled.centroid.dropped + (self.pending.dropped if self.pending else 0)

    @cached_property
    def factor(self) -> Factor:
        """The summary of all rows."""
        if not (self.aimed and self.pending and self.pending.rows):
            return self.settled
        with blas_for(len(self.pending.gram)):
            later = solve(self.pending, Aim(*self.aimed[:3]), Request()).spectrum
            return self.settled + later.factor()

    def _aim(self) -> Aimed:
        with blas_for(len(self.settled.centroid.high)):
            rough = Spectrum.of(self.settled, Request())
            aim = aim_at(rough, Request(tolerance=TOLERANCE / _GROWTH))
            along = column_lengths(self.settled.root @ aim.lens.probes.T)
        rounding = EPSILON * np.abs(aim.lens.probes) @ rough.lengths
        sizes = np.concatenate([rough.lengths, along + rounding]).clip(max=1e150)
        # Rows that pass once are promised no more than plain products give.
        return Aimed(replace(aim.lens, pieces=1), aim.probed, rough, _GROWTH * sizes**2)
