"""The mean and the norm of each column, from one pass that forms no Gram matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from closefit.sources import Block, host
from closefit.types import Array, Floats, Mask
from .. import tuning
from ..centroid import Centroid, centre, two_sum
from ..vectors import column_norms

_LEAST_TILE_ROWS = 128  # fewer would not outweigh a summary that is as wide as they are
_MOST_SWEEPS = 3  # one finds the mean, one its last digits, and one sums about that
_MOST_CANCELLED = 0.99  # of a sum of squares, by taking the mean out, which costs two digits


@dataclass(frozen=True)
class Moments:
    """The centroid of some rows and the norms of their centred columns. Two merge with `+`."""

    centroid: Centroid
    norms: Floats
    is_dense: Mask
    """Whether each column has all its values stored, and no implicit zero."""

    @classmethod
    def of(cls, block: Block) -> "Moments":
        if block.sparse:
            return _of_sparse(block)
        return reduce(Moments.__add__, map(_of_dense, list(tiles_of(block)) or [block]))

    def __add__(self, other: Self) -> "Moments":
        a, b = self.centroid, other.centroid
        norms = column_norms(np.array([self.norms, other.norms, a.between(b)]))
        return Moments(a + b, norms, self.is_dense & other.is_dense)


def tiles_of(block: Block) -> Iterator[Block]:
    """A dense block in parts that stay in cache."""
    return block.tiles(max(tuning.TILE_VALUES // len(block.columns), _LEAST_TILE_ROWS))


def compressed(block: Block) -> tuple[Array, Array, Array, Floats]:
    """A sparse block's values, their columns, its rows' starts and weights, each as one row."""
    rows = block.values
    data = rows.data
    if data.dtype != np.float32:
        data = data.astype(np.float64, copy=False)
    return data[None], rows.indices[None], rows.indptr[None], np.array([block.row_weights()])


def _of_dense(block: Block) -> Moments:
    centroid, centred = centre(block)
    if isinstance(centred, np.ndarray):
        norms = column_norms(centred)
    else:
        norms = host(block.xp.linalg.vector_norm(centred, axis=0))
    return Moments(centroid, norms, np.ones(len(block.columns), bool))


def _of_sparse(block: Block) -> Moments:
    from .sparse_kernels import add_column_sums

    usable = block.complete()
    data, columns, starts, weights = compressed(usable)
    rows = int(np.count_nonzero(weights))
    weight = float(weights.sum())
    origin = np.zeros(len(block.columns))
    for _ in range(_MOST_SWEEPS):  # the sums cancel until they are taken about the mean
        totals = np.zeros((len(origin), 4))
        add_column_sums(data, columns, starts, weights, origin[None], totals)
        stored_count, stored_weight, sums, squares = totals.T
        is_dense = stored_count == rows
        weight_of_zeros = np.where(is_dense, 0.0, weight - stored_weight)
        step = (sums - weight_of_zeros * origin) / (weight or 1.0)
        squares = squares + weight_of_zeros * origin**2
        if (weight * step**2 <= _MOST_CANCELLED * squares).all():
            break
        origin = origin + step
    high, low = two_sum(origin, step)
    centroid = Centroid(rows, weight, len(block) - len(usable), high, low, usable.n)
    return Moments(centroid, np.sqrt(np.maximum(squares - weight * step**2, 0.0)), is_dense)
