"""One pass over the rows, which sums the products of their columns."""

from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from operator import iadd
from typing import NamedTuple

import numpy as np

from closefit.sources import Block, Source, host
from closefit.sources.block import rows_to_repay
from closefit.types import Array, Floats, Indices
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
    of_block = partial(products_of, by=by, compiled=(compiled := is_compiled(by, rows)))
    return source.fold(
        of_block, Products.plus, bulky=width > tuning.THREADED_WIDTH and not compiled
    )


def is_compiled(by: Preconditioner, rows: int) -> bool:
    """Whether a pass over so many rows repays compiling, and the kernel can make it."""
    width, ordinary = len(by.origin), by.equilibration is None and by.slices < 3
    if not ordinary or width > 2 * tuning.THREADED_WIDTH or rows * width < tuning.COMPILED_VALUES:
        return False
    from closefit.runtime.tracing import outruns_blas

    return width <= tuning.KERNEL_WIDTH or outruns_blas()


def compiled_gram(
    block: Block, by: Preconditioner, thin_only: bool = False
) -> tuple[Floats, Indices] | None:
    """The kernel's Gram matrix and the rows with gaps, if it can take this block."""
    from .kernels import tile_rows, tiled_gram

    if (
        block.low is not None
        or not isinstance(block.values, np.ndarray)
        or len(block) < tile_rows(by.dtype)
    ):
        return None
    gram, flawed = tiled_gram(block.values, block.weights, by, thin_only)
    # Infinity is refused, and a row that overflowed has no gap.
    return None if len(flawed) and not block.take(flawed).incomplete().all() else (gram, flawed)


def products_of(block: Block, by: Preconditioner, compiled: bool) -> Products:
    if found := compiled and compiled_gram(block, by):
        gram, gappy = found
    else:
        # Gaps show in the sums, so rows are searched first only where that costs next to nothing.
        usable = block.complete() if len(by.origin) > tuning.KERNEL_WIDTH else block
        if not np.isfinite((gram := _gram(usable, by))[0]).all():
            gram = _gram(usable := block.complete(), by)
        gappy = np.flatnonzero(() if usable is block else block.incomplete())
    if block.weights is None:
        return Products(len(block) - len(gappy), len(gappy), gram)
    weights = np.delete(block.weights, gappy)
    rows, dropped = int(np.count_nonzero(weights)), int(np.count_nonzero(block.weights[gappy]))
    return Products(rows, dropped, gram, replace(block, weights=weights).relative)


def _gram(block: Block, by: Preconditioner) -> Floats:
    width = len(by.origin)
    size = 1 + width + len(by.directions)
    gram, spans = np.zeros((size, size)), (slice(1), slice(1, 1 + width), slice(1 + width, size))
    pairs = list(combinations_with_replacement(range(2 + (size > 1 + width)), 2))
    for (i, j), product in zip(pairs, sums_of_products(block, by, pairs), strict=False):
        gram[spans[i], spans[j]] = product
        if i < j:
            gram[spans[j], spans[i]] = product.T
    return gram


def sums_of_products(
    block: Block, by: Preconditioner, pairs: list[tuple[int, int]]
) -> list[Floats]:
    """aᵀ·b for pairs of the three groups: the ones, the moved and the preconditioned columns."""
    width = len(by.origin)
    sums: list[Floats] = []
    # Enough rows to repay a product's overhead, and few enough to keep the copies small.
    repaying = rows_to_repay(width, np.dtype(by.dtype).itemsize * by.slices**3)
    with np.errstate(over="ignore", invalid="ignore"):
        for tile in block.tiles(max(tuning.TILE_VALUES // width, repaying, 64)):
            groups = _columns(tile, by)
            products = [host(_product(groups[i], groups[j])) for i, j in pairs]
            sums = list(map(iadd, sums, products)) or [np.asarray(p, np.float64) for p in products]
    return sums


def _columns(tile: Block, by: Preconditioner) -> list[Array]:
    """The tile's three groups of columns, each row times the root of its weight."""
    moved, put = tile.values, tile.put
    plain = tile.weights is None and tile.low is None and by.equilibration is None
    if by.origin.any() or not (plain and isinstance(moved, np.ndarray) and moved.dtype == by.dtype):
        moved = tile.minus(by.origin, dtype=by.dtype)
    groups = [tile.xp.ones_like(moved[:, :1]), moved]
    if by.slices > 1:
        origins = by.origin, by.origin_low
        groups.append(split_product(tile, moved, origins, by.directions, by.slices))
    elif len(by.directions):
        along = put(by.directions) @ moved.T  # as rows, where taking the offsets off is quick
        along -= put(by.directions @ by.origin_low)[:, None]
        groups.append(along.T)
    if by.equilibration is not None:
        groups[1] *= put(by.equilibration)
    if tile.weights is not None:
        for i in range(len(groups)):  # by index, as JAX makes a new array and changes no old one
            groups[i] *= put(np.sqrt(tile.weights)[:, None])
    return groups


def _product(a: Array, b: Array) -> Array:
    """aᵀ·b. With `@`, NumPy would keep other threads waiting where the result is small."""
    if not isinstance(a, np.ndarray) or a.shape[1] * b.shape[1] > 500:
        return a.T @ b
    # BLAS takes four columns at a time, so some widths are quicker with rows side by side.
    (rows, width), fold = b.shape, {2: 2, 3: 4, 7: 2}.get(b.shape[1], 1)
    if a is not b or fold == 1 or rows < 4096 or not b.flags.c_contiguous:
        return np.dot(a.T, b)
    folded, rest = b[rows % fold :].reshape(-1, fold * width), b[: rows % fold]
    return (
        np.einsum("ijik->jk", np.dot(folded.T, folded).reshape((fold, width) * 2)) + rest.T @ rest
    )
