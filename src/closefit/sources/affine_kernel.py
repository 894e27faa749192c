"""Centring, the product and the offset in one compiled loop, which visits each row once."""

from itertools import product
from math import ceil

from closefit.runtime.memory import aligned
from closefit.runtime.processor import host
from closefit.runtime.tracing import block_product, span, traced
from closefit.runtime.values import Matrix, Value, Variable, least
from closefit.types import Array

_DEPTH = 128  # the terms of one sum: more would round more, and push the matrix out of the L1 cache
# The rows of a block: enough to repay loading a vector, and few enough to address by register.
_LEAST_DOWN = 6
_MOST_DOWN = 8
# The blocks of rows in a tile. It takes a long one to repay fetching a matrix from outside L1.
_SHORT_TILE = 2
_LONG_TILE = 8
_L1_BYTES = 2**15


class CompiledMap:
    """(rows − origin) · matrix + each of two offsets, all in the matrix's precision."""

    def __init__(self, origin: Array, matrix: Array, offsets: list[Array]) -> None:
        width, count = matrix.shape
        self.lanes = host().lanes(matrix.dtype)
        # The results are summed in registers, in blocks of `down` rows of `across` vectors.
        vectors = ceil(count / self.lanes)
        panels = ceil(vectors / (host().accumulators // _LEAST_DOWN))
        self.across = ceil(vectors / panels)  # panels of even width waste least
        self.down = min(host().accumulators // self.across, _MOST_DOWN)
        self.panels = _panels(matrix, self.across * self.lanes)
        # Vectors run on into so many further rows. These must exist, and be written later.
        self.overrun = ceil(self.lanes / min(width, count))
        self.origin = aligned(1, width, matrix.dtype)
        self.origin[0, :width] = origin
        self.offsets = aligned(2, count, matrix.dtype)
        for row, offset in zip(self.offsets, offsets, strict=False):
            row[:count] = offset

    def write(self, rows: Array, results: Array) -> bool:
        """Maps contiguous rows into `results`. Returns False if some result is not finite."""
        width = rows.shape[1]
        panel = self.panels.shape[1]
        columns = ceil(results.shape[1] / panel) * panel
        blocks = _LONG_TILE if self.panels.nbytes > _L1_BYTES else _SHORT_TILE
        # A spare vector keeps the rows out of each other's cache sets.
        tile = aligned(blocks * self.down, width + self.lanes, rows.dtype)[:, :width]
        sums = aligned(blocks * self.down, columns + self.lanes, rows.dtype)
        check = aligned(1, self.lanes, rows.dtype)
        the_map = (self.origin, self.panels, self.offsets)
        _map(rows, *the_map, tile, sums, results, check, down=self.down, across=self.across)
        return not check.any()


def _panels(matrix: Array, columns: int) -> Array:
    """The matrix in strips of so many columns, one below the other."""
    width, count = matrix.shape
    starts = range(0, count, columns)
    panels = aligned(len(starts) * width, columns, matrix.dtype)[:, :columns]
    for i, start in enumerate(starts):
        strip = matrix[:, start : start + columns]
        panels[i * width : (i + 1) * width, : strip.shape[1]] = strip
    return panels


@traced
def _map(
    rows: Matrix,
    origin: Matrix,
    panels: Matrix,
    offsets: Matrix,
    tile: Matrix,
    sums: Matrix,
    results: Matrix,
    check: Matrix,
    *,
    down: int,
    across: int,
) -> None:
    """`tile` and `sums` are room for some centred rows and their products.

    `check` is left at zero only if the products are finite.
    """
    total, width = rows.shape
    count = results.shape[1]
    lanes = rows.lanes
    zeros = rows.full(0.0)

    def add_terms(i: Value, k: Value, top: Value, first: Value) -> None:
        """Adds terms from `first` on to the block at (i, k), whose panel starts at row `top`."""
        block = block_product(
            left=lambda a, j: tile[i + a, j],
            right=lambda j, b: panels.along(top + j, b * lanes),
            terms=(first, least(first + _DEPTH, width)),
            starts=[[zeros] * across] * down,
        )
        for a, b in product(range(down), range(across)):
            earlier = (first > 0).choose(sums.along(i + a, k + b * lanes), 0.0)
            sums[i + a, k + b * lanes] = earlier + block[a][b]

    flaws = Variable(zeros)
    for start in span(0, total, tile.shape[0]):
        length = least(total - start, tile.shape[0])
        for i in span(0, length):
            for j in span(0, width, lanes):
                tile[i, j] = rows.along(start + i, j) - origin.along(0, j)
                rows.prefetch(start + i + tile.shape[0], j * rows.dtype.itemsize)

        for k in span(0, count, across * lanes):
            top = k // (across * lanes) * width
            for first in span(0, width, _DEPTH):
                for i in span(0, length, down):
                    add_terms(i, k, top, first)

        for i in span(0, length):
            flaws.set(flaws.get() + sums.along(i, 0) * 0.0)  # NaN unless finite
            for k in span(0, count, lanes):
                near = sums.along(i, k) + offsets.along(0, k)
                results[start + i, k] = near + offsets.along(1, k)
    check[0, 0] = flaws.get()
