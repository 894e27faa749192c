"""Centring, the product and the offset in one compiled loop, which visits each row once."""

from itertools import product

from closefit.runtime.memory import aligned
from closefit.runtime.tracing import block_product, span, traced, vector_bytes
from closefit.runtime.values import Matrix, Value, Variable, least
from closefit.types import Array

_DEPTH = 128
"""The terms of one sum. More would round more, and push the matrix out of the first cache."""


class CompiledMap:
    """(rows − origin) · matrix + the offsets in turn, all in the matrix's precision."""

    def __init__(self, origin: Array, matrix: Array, offsets: list[Array]) -> None:
        (width, count), dtype = matrix.shape, matrix.dtype
        self.lanes, registers = vector_bytes() // dtype.itemsize, 24 if vector_bytes() > 32 else 12
        vectors = -(-count // self.lanes)
        self.across = min(vectors, registers // 6)
        self.across = -(-vectors // -(-vectors // self.across))  # as many panels, with less waste
        self.down, panel = min(registers // self.across, 8), self.across * self.lanes
        self.starts = range(0, count, panel)
        self.panels = aligned(len(self.starts) * width, panel, dtype)[:, :panel]
        for i, start in enumerate(self.starts):
            part = matrix[:, start : start + panel]
            self.panels[i * width : (i + 1) * width, : part.shape[1]] = part
        self.origin, self.offsets = aligned(1, width, dtype), aligned(2, count, dtype)
        self.origin[0, :width] = origin
        for row, offset in zip(self.offsets, offsets, strict=False):
            row[:count] = offset
        self.overrun = -(-self.lanes // min(width, count))
        """Vectors run on into so many further rows, which must be there, and be written later."""

    def write(self, rows: Array, results: Array) -> bool:
        """Maps contiguous rows. False if some result is not finite."""
        dtype, columns = rows.dtype, len(self.starts) * self.starts.step
        length = self.down * (8 if self.panels.nbytes > 2**15 else 2)
        # A spare vector keeps the rows out of each other's cache sets.
        tile, sums = (aligned(length, n + self.lanes, dtype) for n in (rows.shape[1], columns))
        check = aligned(1, self.lanes, dtype)
        arrays = (
            rows,
            self.origin,
            self.panels,
            self.offsets,
            tile[:, : rows.shape[1]],
            sums,
            results,
            check,
        )
        _map(*arrays, down=self.down, across=self.across)
        return not check.any()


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
    (total, width), count, lanes = (
        rows.shape,
        results.shape[1],
        vector_bytes() // rows.dtype.itemsize,
    )
    nothing = check.along(0, 0, lanes).like(0.0)
    flaws = Variable(nothing)
    for start in span(0, total, tile.shape[0]):
        length = least(total - start, tile.shape[0])
        for i in span(0, length):
            for j in span(0, width, lanes):
                tile[i, j] = rows.along(start + i, j, lanes) - origin.along(0, j, lanes)
                rows.prefetch(start + i + tile.shape[0], j * rows.dtype.itemsize)
        for k in span(0, count, across * lanes):
            top = k // (across * lanes) * width
            for first in span(0, width, _DEPTH):
                for i in span(0, length, down):
                    _add_terms(tile, panels, sums, (i, k), (top, first), (down, across))
        for i in span(0, length):
            flaws.set(flaws.get() + sums.along(i, 0, lanes) * 0.0)
            for k in span(0, count, lanes):
                near = sums.along(i, k, lanes) + offsets.along(0, k, lanes)
                results[start + i, k] = near + offsets.along(1, k, lanes)
    check[0, 0] = flaws.get()


def _add_terms(
    tile: Matrix,
    panels: Matrix,
    sums: Matrix,
    at: tuple[Value, Value],
    term: tuple[Value, Value],
    shape: tuple[int, int],
) -> None:
    """Adds some terms to one block of the sums. Its panel of the matrix starts at row `top`."""
    (i, k), (top, first), lanes = at, term, vector_bytes() // tile.dtype.itemsize
    nothing, width = sums.along(0, 0, lanes).like(0.0), tile.shape[1]
    block = block_product(
        lambda a, j: tile[i + a, j],
        lambda j, b: panels.along(top + j, b * lanes, lanes),
        (first, least(first + _DEPTH, width)),
        [[nothing] * shape[1]] * shape[0],
    )
    for a, b in product(*map(range, shape)):
        earlier = (first > 0).choose(sums.along(i + a, k + b * lanes, lanes), 0.0)
        sums[i + a, k + b * lanes] = earlier + block[a][b]
