"""The one path by which rows become scores, distances and predictions, and scores become rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from closefit.runtime.threads import run_all
from closefit.types import Array, Floats
from .block import Block, host
from .slices import shares
from .tiles import RepeatedRow

if TYPE_CHECKING:
    from .affine_kernel import CompiledMap

COMPILED_VALUES = 2**18
"""From so many, read or written, the kernel is worth the tenth of a second that it costs."""
_KERNEL_DEPTH = 64
"""With more rows and columns than this in the matrix, BLAS catches up with the kernel."""
_TILE_BYTES = 2**19


@dataclass(frozen=True)
class Affine:
    """The map x → (x − origin) · matrix + offset. Each point is a high and a low part."""

    matrix: Array
    """(m, k), or (m,) for one number per row."""
    origin: tuple[Floats, Floats] | None = None
    offset: tuple[Floats, Floats] | None = None
    detail: float | Floats = 0.0
    """The size of the differences between results that matter, beside the offset."""
    with_gaps: Callable[[Block], Floats] | None = None
    """Gives the results of rows that have a gap, which are otherwise NaN."""
    dtype: Any = np.float64
    """That of the results, and of the arithmetic unless the rows hold more digits."""
    _terms: dict[Any, "_Terms"] = field(default_factory=dict, repr=False)
    """By precision. Copies share them."""

    @property
    def single(self) -> "Affine | None":
        """The same in float32, unless that would round results by a hundredth of their detail."""
        return None if self.is_offset_by(1e5) else replace(self, dtype=np.float32)

    def is_offset_by(self, times: float) -> bool:
        """Whether the offset is so many times the detail, in any result that has some."""
        if self.offset is None:
            return False
        return bool(((np.abs(self.offset[0]) > times * self.detail) & (self.detail > 0)).any())

    def __call__(self, block: Block) -> Array:
        if not isinstance(block.values, np.ndarray) or block.low is not None:
            return self._of_any(block)
        (rows, width), count = block.values.shape, math.prod(self.matrix.shape[1:])
        results = np.empty((rows, count), self.dtype)
        if not count:
            return results
        dtype = self.dtype if block.values.itemsize <= 4 else np.float64
        terms = self._terms.get(dtype) or self._terms.setdefault(dtype, _Terms(self, dtype))
        write = terms.writer(block.values, results)
        nanoseconds = rows * (width + count + width * count / 10) * terms.matrix.itemsize / 20

        def fill(part: slice) -> None:
            if not write(block.values[part], results[part]):
                self._mend(block.take(part), results[part])

        run_all(fill, shares(rows, nanoseconds, terms.rows))
        return results if self.matrix.ndim > 1 else results[:, 0]

    def _of_any(self, block: Block) -> Array:
        """For rows that are sparse, on a device, or too long for float64."""
        zeros = np.zeros(len(self.matrix))
        results = block.project(*self.origin or (zeros, zeros), self.matrix)
        for part in (self.offset or ())[::-1]:
            results = results + block.put(np.asarray(part))
        xp = block.xp
        if self.with_gaps and self.matrix.size and xp.any(xp.isnan(results[:, 0])):
            self._mend(block, results := np.array(host(results)))
            results = block.put(results)
        return xp.astype(results, getattr(xp, np.dtype(self.dtype).name), copy=False)

    def _mend(self, block: Block, results: Array) -> None:
        flawed = np.flatnonzero(~np.isfinite(results[:, 0]))
        odd = block.take(flawed).finite()
        if self.with_gaps and len(flawed):
            results[flawed] = self.with_gaps(odd)


class _Terms:
    """A map's numbers in one precision. What rounding takes from the origin joins the offset."""

    def __init__(self, affine: Affine, dtype: Any) -> None:
        matrix = affine.matrix if affine.matrix.ndim > 1 else affine.matrix[:, None]
        self.matrix, (width, count) = matrix.astype(dtype, copy=False), matrix.shape
        self.origin, parts = None, []
        if affine.origin:
            high, low = affine.origin
            self.origin = RepeatedRow(high.astype(dtype))
            rest = (self.origin.row - high - low).astype(dtype)
            parts.append(np.einsum("j,jk->k", rest, self.matrix))  # BLAS would wake its threads
        if affine.offset:
            high, low = affine.offset
            rounded = np.atleast_1d(high).astype(dtype)
            low = (high - rounded + low + sum(parts)).astype(dtype)
            # Near zero, adding both parts at once loses nothing that matters, and saves a step.
            parts = [low, rounded] if affine.is_offset_by(1e3) else [low + rounded]
        self.offsets = list(map(RepeatedRow, parts))
        in_cache = _TILE_BYTES // ((width + count) * self.matrix.itemsize)
        # BLAS packs the matrix anew for each tile, which a large matrix needs many rows to repay.
        self.rows = max(in_cache, min(16 * min(width, count), 1024), 16)

    def writer(self, rows: Array, results: Array) -> Callable[[Array, Array], bool]:
        """The quicker of two ways to map parts of these rows."""
        plain = rows.flags.c_contiguous and rows.dtype == results.dtype == self.matrix.dtype
        large = rows.size and len(rows) >= 64 and rows.size + results.size >= COMPILED_VALUES
        if not (plain and large):
            return self._by_blas
        from closefit.runtime.tracing import outruns_blas

        if min(self.matrix.shape) > _KERNEL_DEPTH and not outruns_blas():
            return self._by_blas
        return partial(self._by_kernel, self._compiled)

    @cached_property
    def _compiled(self) -> "CompiledMap":
        from .affine_kernel import CompiledMap

        origin = self.origin.row if self.origin else 0.0
        return CompiledMap(origin, self.matrix, [offset.row for offset in self.offsets])

    def _by_kernel(self, kernel: "CompiledMap", rows: Array, results: Array) -> bool:
        most = max(len(rows) - kernel.overrun, 0)
        finite = kernel.write(rows[:most], results[:most])
        return self._by_blas(rows[most:], results[most:]) and finite

    def _by_blas(self, rows: Array, results: Array) -> bool:
        """Maps the rows a tile at a time, in cache. False if some may not be finite."""
        matrix, check = self.matrix, 0.0
        room = np.empty_like(rows[: self.rows], matrix.dtype) if self.origin else rows
        with np.errstate(invalid="ignore", over="ignore"):
            for start in range(0, len(rows), self.rows):
                tile, out = rows[start : start + self.rows], results[start : start + self.rows]
                if self.origin:
                    tile = self.origin.apply(np.subtract, tile, room[: len(tile)])
                np.matmul(tile, matrix, out=out)
                for offset in self.offsets:
                    offset.apply(np.add, out, out)
                # A gap or an infinity reaches every result of its row.
                narrower = (out if out.size <= tile.size else tile).ravel("K")
                check += np.dot(narrower, narrower)
        return bool(np.isfinite(check))
