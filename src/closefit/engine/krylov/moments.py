"""The mean and the length of each column, without any product of two columns."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from closefit.engine.centroid import Centroid, centre, two_sum
from closefit.engine.vectors import column_lengths
from closefit.sources import Block, host
from closefit.types import Array, Floats, Mask

_TILE_VALUES = 2**18


def tile_rows(block: Block) -> int:
    """Rows that stay in cache, but are enough to outweigh a summary as wide as they are."""
    return max(len(block) if block.remote else _TILE_VALUES // len(block.columns), 128)


def compressed(block: Block) -> tuple[Array, Array, Array, Floats]:
    """A sparse block as the kernels take it."""
    rows = block.values
    data = rows.data if rows.dtype == np.float32 else rows.data.astype(np.float64, copy=False)
    weights = np.ones(len(block)) if block.weights is None else np.array(block.weights)
    return data, rows.indices, rows.indptr, weights


class Margins(NamedTuple):
    """The centroid, each centred column's length, and whether all its values are stored."""

    centroid: Centroid
    lengths: Floats
    full: Mask

    @classmethod
    def of(cls, block: Block) -> "Margins":
        """The margins of one block."""
        if block.sparse:
            return cls._of_sparse(block)
        if len(block) > tile_rows(block):
            return reduce(cls.plus, map(cls.of, block.cut(tile_rows(block))))
        centroid, centred = centre(block)
        if block.remote and centroid.rows:
            lengths = host(block.xp.linalg.vector_norm(centred, axis=0))
        else:
            lengths = column_lengths(centred)
        return cls(centroid, lengths, np.ones(len(block.columns), bool))

    @classmethod
    def _of_sparse(cls, block: Block) -> "Margins":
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

    def plus(self, other: "Margins") -> "Margins":
        """The margins of both sets of rows."""
        a, b = self.centroid, other.centroid
        lengths = column_lengths(np.array([self.lengths, other.lengths, a.between(b)]))
        return Margins(a + b, lengths, self.full & other.full)
