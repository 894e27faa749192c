"""The column moments: each mean and norm, without any product of two columns."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from closefit.engine import tuning
from closefit.engine.centroid import Centroid, centre, two_sum
from closefit.engine.vectors import column_norms
from closefit.sources import Block, host
from closefit.types import Array, Floats, Mask


def tiles_of(block: Block) -> Iterator[Block]:
    """Rows that stay in cache, but are enough to outweigh a summary as wide as they are."""
    return block.tiles(max(tuning.TILE_VALUES // len(block.columns), 128))


def compressed(block: Block) -> tuple[Array, Array, Array, Floats]:
    """A sparse block as the kernels take it."""
    rows = block.values
    data = rows.data if rows.dtype == np.float32 else rows.data.astype(np.float64, copy=False)
    weights = np.ones(len(block)) if block.weights is None else np.array(block.weights)
    return data, rows.indices, rows.indptr, weights


class Moments(NamedTuple):
    """The centroid, each centred column's norm, and whether all its values are stored."""

    centroid: Centroid
    norms: Floats
    full: Mask

    @classmethod
    def of(cls, block: Block) -> "Moments":
        """The moments of one block."""
        if block.sparse:
            return cls._of_sparse(block)
        if len(tiles := list(tiles_of(block))) > 1:
            return reduce(cls.plus, map(cls.of, tiles))
        centroid, centred = centre(block)
        if isinstance(centred, np.ndarray):
            norms = column_norms(centred)
        else:
            norms = host(block.xp.linalg.vector_norm(centred, axis=0))
        return cls(centroid, norms, np.ones(len(block.columns), bool))

    @classmethod
    def _of_sparse(cls, block: Block) -> "Moments":
        from closefit.engine.krylov.kernels import add_column_sums

        usable = block.complete()
        data, columns, starts, weights = compressed(usable)
        rows, weight = int(np.count_nonzero(weights)), float(weights.sum())
        high = np.zeros(len(block.columns))
        for _ in range(3):  # the sums cancel until they are taken about the mean
            totals = np.zeros((len(high), 4))
            add_column_sums(data, columns, starts, weights, high, totals)
            count, stored, sums, squares = totals.T
            zeros = np.where(count == rows, 0.0, weight - stored)
            low = (sums - zeros * high) / (weight or 1.0)
            squares = squares + zeros * high**2
            if (weight * low**2 <= 0.99 * squares).all():
                break
            high = high + low
        centroid = Centroid(rows, weight, len(block) - len(usable), *two_sum(high, low))
        return cls(centroid, np.sqrt(np.maximum(squares - weight * low**2, 0.0)), count == rows)

    def plus(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows."""
        a, b = self.centroid, other.centroid
        norms = column_norms(np.array([self.norms, other.norms, a.between(b)]))
        return Moments(a + b, norms, self.full & other.full)
