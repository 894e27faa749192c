"""A summary that grows by batches, at the speed of one pass over all of them.

The rows so far aim a lens, and further batches only add their products through it. That is safe
until they outweigh the rows that it was aimed with; then it is aimed anew.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from closefit.engine.factor import Factor
from closefit.engine.lens import Lens, Products
from closefit.engine.refine import aim, solve
from closefit.engine.routes import summarise
from closefit.engine.solvers import column_lengths
from closefit.engine.spectrum import TOLERANCE, Request, Spectrum
from closefit.sources import Source
from closefit.sources.threads import blas_for
from closefit.types import EPSILON, Floats, Mask

_GROWTH = 10.0
_WIDEST = 256


class _Aim(NamedTuple):
    lens: Lens
    probed: Mask
    rough: Spectrum
    budget: Floats
    """The most that each column and probe may add up to in squares."""


@dataclass(frozen=True)
class Batches:
    """Some rows as a factor, and later ones as products."""

    settled: Factor
    aimed: _Aim | None = None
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
        return self.settled.centroid.weight + (
            float(self.pending.gram[0, 0]) if self.pending else 0
        )

    @property
    def dropped(self) -> int:
        """The rows that had a gap."""
        return self.settled.centroid.dropped + (self.pending.dropped if self.pending else 0)

    @cached_property
    def factor(self) -> Factor:
        """The summary of all rows."""
        if not (self.aimed and self.pending and self.pending.rows):
            return self.settled
        lens, probed, rough, _ = self.aimed
        with blas_for(len(probed)):
            return (
                self.settled + solve(self.pending, lens, rough, probed, Request()).spectrum.factor()
            )

    def _aim(self) -> _Aim:
        with blas_for(len(self.settled.centroid.high)):
            rough = Spectrum.of(self.settled, Request())
            lens, probed = aim(rough, Request(tolerance=TOLERANCE / _GROWTH), "float64")
            along = column_lengths(self.settled.root @ lens.probes.T)
        sizes = np.concatenate(
            [rough.lengths, along + EPSILON * np.abs(lens.probes) @ rough.lengths]
        )
        # Rows that pass once are promised no more than plain products give.
        return _Aim(replace(lens, pieces=1), probed, rough, _GROWTH * sizes.clip(max=1e150) ** 2)
