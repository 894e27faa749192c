"""The Gram matrix as something to multiply by, with no copy of the data and no m × m array."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from closefit.engine.centroid import Centroid, centre
from closefit.engine.solvers import column_lengths, nonzero
from closefit.engine.spectrum import Request
from closefit.sources import Block, Source
from closefit.types import Floats

_TILE_VALUES = 2**18
_FAR = 1e3
"""A mean beyond this many standard deviations is taken out before the product, not after."""


def _tile_rows(block: Block) -> int:
    return max(_TILE_VALUES // len(block.columns), 64)


class Margins(NamedTuple):
    """The centroid, and the length of each centred column."""

    centroid: Centroid
    lengths: Floats

    @classmethod
    def of(cls, block: Block) -> "Margins":
        """The margins of one block."""
        if len(block) > _tile_rows(block):
            return reduce(cls.plus, map(cls.of, block.cut(_tile_rows(block))))
        centroid, centred = centre(block)
        return cls(centroid, column_lengths(centred))

    def plus(self, other: "Margins") -> "Margins":
        """The margins of both sets of rows."""
        a, b = self.centroid, other.centroid
        between = a.step_to(b) * np.sqrt(a.weight / (a.weight + b.weight or 1) * b.weight)
        return Margins(a + b, column_lengths(np.array([self.lengths, other.lengths, between])))


@dataclass(frozen=True)
class GramOperator:
    """AᵀA / size², for A the centred, scaled and weighted rows, and `size` its Frobenius norm."""

    source: Source
    centroid: Centroid
    lengths: Floats
    units: Floats
    size: float
    centred: bool

    @classmethod
    def of(cls, source: Source, request: Request) -> Self:
        """Takes one pass, for the means and the lengths."""
        centroid, lengths = source.fold(Margins.of, Margins.plus)
        if not request.centred:
            lengths = np.hypot(lengths, np.sqrt(centroid.weight) * centroid.high)
        units = nonzero(lengths) if request.standardised else np.ones(len(lengths))
        size = float(column_lengths((lengths / units)[:, None])[0])
        return cls(source, centroid, lengths, units, size, request.centred)

    def times(self, vectors: Floats) -> Floats:
        """The product with each row of `vectors`, in one pass."""
        # Constant columns add nothing, so their rounding errors are kept out too.
        gains = np.where(self.lengths > 0, 1 / (self.units * (self.size or 1.0)), 0.0)
        mean = self.centroid.high * self.centred
        far = np.abs(mean) * np.sqrt(self.centroid.weight) > _FAR * self.lengths
        shift = mean * far if (far & (self.lengths > 0)).any() else None
        rest = (mean if shift is None else mean - shift) + self.centroid.low * self.centred
        step = _Step(
            np.ascontiguousarray((vectors * gains).T), shift, rest, self.centroid.dropped > 0
        )
        return self.source.fold(step, add) * gains


@dataclass(frozen=True)
class _Step:
    """Both products of one block, a tile at a time so that each is fetched from memory once."""

    directions: Floats
    shift: Floats | None
    rest: Floats
    """The part of the mean that is taken out of the products, not of the rows."""
    has_gaps: bool

    def __call__(self, block: Block) -> Floats:
        block = block.complete() if self.has_gaps else block
        offsets = self.rest @ self.directions
        products, sums = np.zeros(self.directions.shape[::-1]), np.zeros(len(offsets))
        for tile in block.cut(_tile_rows(block)):
            rows = tile.floats() if self.shift is None else tile.minus(self.shift)
            scores = rows @ self.directions - offsets
            if tile.weights is not None:
                scores *= tile.weights[:, None]
            products += scores.T @ rows
            sums += scores.sum(axis=0)
        return products - np.outer(sums, self.rest)
