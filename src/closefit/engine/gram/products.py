"""One pass over the rows, which sums the products of their columns."""

from functools import partial, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from closefit.sources import Block, Source, host
from closefit.sources.block import rows_to_repay
from closefit.types import Array, Floats
from .. import tuning
from .preconditioner import Preconditioner
from .splitting import split_product


class Products(NamedTuple):
    """The weighted Gram matrix of the columns [1, rows − origin, preconditioned columns]."""

    rows: int
    dropped: int
    gram: Floats
    relative: bool = False

    def plus(self, other: "Products") -> "Products":
        rows, dropped = self.rows + other.rows, self.dropped + other.dropped
        return Products(rows, dropped, self.gram + other.gram, self.relative or other.relative)


def measure(source: Source, by: Preconditioner, rows_in_all: int = 0) -> Products:
    """The products of the rows without a gap. `rows_in_all` says that more will follow."""
    width, rows = len(source.columns), max(source.traits.rows or 0, rows_in_all)
    ordinary = by.equilibration is None and by.slices < 3 and by.dtype == "float64"
    compiled = ordinary and width <= tuning.KERNEL_WIDTH and rows * width >= tuning.COMPILED_VALUES
    of_block = partial(_usable_products, by=by, compiled=compiled)
    return source.fold(of_block, Products.plus, bulky=width > tuning.THREADED_WIDTH)


def _usable_products(block: Block, by: Preconditioner, compiled: bool) -> Products:
    # Gaps and infinities show in the sums, so clean data is not searched for them.
    gram, usable = _gram(block, by, compiled), block
    if not np.isfinite(gram[0]).all():
        usable = block.complete()
        gram = _gram(usable, by, compiled)
    rows = len(usable) if usable.weights is None else int(np.count_nonzero(usable.weights))
    return Products(rows, len(block) - len(usable), gram, usable.relative)


def _gram(block: Block, by: Preconditioner, compiled: bool) -> Floats:
    width = len(by.origin)
    if not len(block):
        return np.zeros((1 + width + len(by.directions),) * 2)
    if compiled and block.low is None and isinstance(block.values, np.ndarray):
        from .kernels import narrow_gram

        weights = np.empty(0) if block.weights is None else block.weights
        offsets, exact = by.directions @ by.origin_low, by.slices > 1
        return narrow_gram(block.values, weights, by.origin, offsets, by.directions, exact)
    # Enough rows to repay a product's overhead, and few enough to keep the copies small.
    repaying = rows_to_repay(width, np.dtype(by.dtype).itemsize * by.slices**3)
    tiles = block.tiles(max(tuning.TILE_VALUES // width, repaying, 64))
    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(iadd, (_gram_of(_columns(tile, by)) for tile in tiles))


def _columns(tile: Block, by: Preconditioner) -> list[Array]:
    """The tile's three groups of columns, each row times the root of its weight."""
    moved, put = tile.values, tile.put
    plain = tile.weights is None and tile.low is None and by.equilibration is None
    if by.origin.any() or not (plain and isinstance(moved, np.ndarray) and moved.dtype == by.dtype):
        order = "F" if len(by.origin) <= tuning.COLUMN_MAJOR_WIDTH else "K"
        moved = tile.minus(by.origin, dtype=by.dtype, order=order)
    groups = [tile.xp.ones_like(moved[:, :1]), moved]
    if by.slices > 1:
        origins = by.origin, by.origin_low
        groups.append(split_product(tile, moved, origins, by.directions, by.slices))
    elif len(by.directions):
        groups.append(moved @ put(by.directions.T) - put(by.directions @ by.origin_low))
    if by.equilibration is not None:
        groups[1] *= put(by.equilibration)
    if tile.weights is not None:
        for i in range(len(groups)):  # by index, as JAX makes a new array and changes no old one
            groups[i] *= put(np.sqrt(tile.weights)[:, None])
    return groups


def _gram_of(groups: list[Array]) -> Floats:
    """The Gram matrix of groups of columns, without copying them side by side."""
    edges = np.cumsum([0, *(group.shape[1] for group in groups)])
    spans, gram = list(map(slice, edges, edges[1:])), np.empty((edges[-1], edges[-1]))
    for i, left in enumerate(groups):
        gram[spans[i], spans[i]] = host(left.T @ left)
        for j in range(i):
            cross = host(groups[j].T @ left)
            gram[spans[j], spans[i]], gram[spans[i], spans[j]] = cross, cross.T
    return gram
