"""One pass over the rows: the products of their columns, and of a few *probes*.

A Gram matrix loses a direction in which the cloud is thin, because the products of the
columns cancel there. A probe is such a direction, measured row by row before anything is
squared, as one more column.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd
from typing import Literal, NamedTuple

import numpy as np

from closefit.engine.gram.splitting import split_product
from closefit.sources import Block, Source, host
from closefit.sources.block import rows_to_repay
from closefit.types import Array, Floats

_NARROW = 24
_KERNEL_WIDTH = 256
_WORTH_COMPILING = 6_000_000
_TILE_VALUES = 2**17


class Products(NamedTuple):
    """The weighted Gram matrix of the columns [1, rows − origin, probes]."""

    rows: int
    dropped: int
    gram: Floats

    def plus(self, other: "Products") -> "Products":
        """The products of both sets of rows."""
        rows, dropped = self.rows + other.rows, self.dropped + other.dropped
        return Products(rows, dropped, self.gram + other.gram)


@dataclass(frozen=True)
class Lens:
    """How the rows are looked at in one pass."""

    origin: Floats
    origin_low: Floats
    """Counts in the probes alone: the columns are never thinner than `origin`'s last digit."""
    probes: Floats
    """Directions as rows, in the data's units."""
    pieces: int = 1
    """How many pieces each value is split into for its product with the probes."""
    gains: Floats | None = None
    """Powers of two that bring the squares of extreme columns into range."""
    dtype: str = "float64"

    @property
    def size(self) -> int:
        """The number of columns in the products."""
        return 1 + len(self.origin) + len(self.probes)

    def measure(self, source: Source, rows_in_all: int = 0) -> Products:
        """The products of the rows without a gap. `rows_in_all` says that more will follow."""
        width = len(source.columns)
        compiled = self._suits_kernel(max(source.rows or 0, rows_in_all))
        measure_block = partial(self._usable_products, compiled=compiled)
        return source.fold(measure_block, Products.plus, bulky=width > 1024)

    def _suits_kernel(self, rows: int) -> bool:
        width = len(self.origin)
        ordinary = self.gains is None and self.pieces < 3 and self.dtype == "float64"
        return ordinary and width <= _KERNEL_WIDTH and rows * width >= _WORTH_COMPILING

    def _tile_rows(self) -> int:
        """Enough to repay a product's overhead, and few enough to keep the copies small."""
        width = len(self.origin)
        bytes_per_value = np.dtype(self.dtype).itemsize * self.pieces**3
        return max(_TILE_VALUES // width, rows_to_repay(width, bytes_per_value), 64)

    def _usable_products(self, block: Block, compiled: bool) -> Products:
        # Gaps and infinities show in the sums, so clean data is not searched for them.
        gram, usable = self._gram(block, compiled), block
        if not np.isfinite(gram[0]).all():
            usable = block.complete()
            gram = self._gram(usable, compiled)
        rows = len(usable) if usable.weights is None else int(np.count_nonzero(usable.weights))
        return Products(rows, len(block) - len(usable), gram)

    def _gram(self, block: Block, compiled: bool) -> Floats:
        if compiled and block.low is None and not block.remote:
            from closefit.engine.gram.kernels import narrow_gram

            weights = np.empty(0) if block.weights is None else block.weights
            offsets, exact = self.probes @ self.origin_low, self.pieces > 1
            return narrow_gram(block.values, weights, self.origin, offsets, self.probes, exact)
        tiles = block.cut(max(len(block), 1) if block.remote else self._tile_rows())
        with np.errstate(over="ignore", invalid="ignore"):
            grams = (_gram_of(list(self._columns(tile))) for tile in tiles)
            return reduce(iadd, grams) if len(block) else np.zeros((self.size, self.size))

    def _changes_nothing(self, tile: Block) -> bool:
        plain = tile.weights is None and tile.low is None and self.gains is None
        return plain and tile.values.dtype == self.dtype and not self.origin.any()

    def _columns(self, tile: Block) -> Iterator[Array]:
        """The tile's three groups of columns, each row times the root of its weight."""
        if tile.remote:
            moved = tile.minus(self.origin)
        elif self._changes_nothing(tile):
            moved = tile.values
        else:
            # NumPy is slow along short rows, so narrow tiles are laid out column by column.
            order: Literal["F", "K"] = "F" if len(self.origin) <= _NARROW else "K"
            origin = self.origin.astype(self.dtype)
            moved = np.subtract(tile.values, origin, dtype=self.dtype, order=order)
            if tile.low is not None:
                moved += tile.low
        groups = [tile.xp.ones_like(moved[:, :1]), moved]
        if self.pieces > 1:
            origins = self.origin, self.origin_low
            groups.append(split_product(tile, moved, origins, self.probes, self.pieces))
        elif len(self.probes):
            groups.append(moved @ tile.put(self.probes.T) - tile.put(self.probes @ self.origin_low))
        if self.gains is not None:
            moved *= tile.put(self.gains)
        for group in groups:
            if tile.weights is not None:
                group *= tile.put(np.sqrt(tile.weights)[:, None])
            yield group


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
