"""Arrays that stay where they live, such as on a GPU, through the array API standard.

Products are formed in float64, so no reduced-precision mode of the device touches them.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import array_api_compat as compat
import numpy as np

from closefit.errors import ClosefitError
from closefit.types import Array, Data, Floats, T
from .arrays import check_table
from .block import Block, widen
from .slices import even_slices
from .source import Merge, RowFunction, Schema, Sliced, Source, Summarise, Traits, fold_blocks

_BLOCK_VALUES = 2**25


def to_host(array: Array) -> Array:
    xp = compat.array_namespace(array)
    if compat.is_torch_array(array):
        array = array.detach()
        array = array.float() if array.dtype == xp.bfloat16 else array
    if compat.is_torch_array(array) or compat.is_cupy_array(array):
        return np.asarray(compat.to_device(array, "cpu"))
    default = xp.__array_namespace_info__().default_device()
    return np.asarray(array if default is None else compat.to_device(array, default))


def _has_float64(array: Array) -> bool:
    xp = compat.array_namespace(array)
    try:
        with warnings.catch_warnings(action="ignore"):  # JAX warns, and gives float32
            zero = xp.zeros(1, dtype=xp.float64, device=compat.device(array))
    except (TypeError, ValueError):
        return False
    return bool(zero.dtype == xp.float64)


@dataclass(frozen=True, slots=True)
class DeviceBlock(Block):
    """Rows on a device. Their weights and positions are on the host."""

    @property
    def xp(self) -> Any:
        return compat.array_namespace(self.values)

    def put(self, array: Array) -> Array:
        copy = np.array(array, np.float64) if isinstance(array, np.ndarray) else array
        return self.xp.asarray(copy, device=compat.device(self.values))

    def _difference(self, point: Floats, dtype: Any) -> Array:
        return self.floats() - self.put(point)

    def shifted(self, moved: Array, step: Floats) -> Array:
        moved -= self.put(step)
        return moved

    def tiles(self, rows: int) -> Iterator[Self]:
        return self.cut(max(len(self), 1))

    def dense(self) -> Block:
        low = None if self.low is None else to_host(self.low)
        return Block(
            to_host(self.values), self.columns, self.numbers, self.weights, low, self.labels
        )

    def pick(self, array: Array, index: Any, axis: int) -> Array:
        if isinstance(index, slice):
            index = slice(*index.indices(array.shape[axis]))
            return array[index, :] if axis == 0 else array[:, index]
        index = np.asarray(index)
        index = np.flatnonzero(index) if index.dtype == np.bool_ else index.astype(np.int64)
        return self.xp.take(array, self.xp.asarray(index, device=compat.device(array)), axis=axis)

    def is_finite(self) -> bool:
        return bool(self.xp.all(self.xp.isfinite(self.floats())))

    def gaps(self) -> Array:
        values, xp = self.floats(), self.xp
        if xp.any(xp.isinf(values)):
            self._first(xp.isinf(values)).gaps()
        return xp.isnan(values)

    def incomplete(self) -> Array:
        if self.is_finite():
            return np.zeros(len(self), bool)
        return to_host(self.xp.any(self.gaps(), axis=1))

    def refuse_gaps(self) -> Self:
        if not self.is_finite():
            self._first(self.gaps()).refuse_gaps()
        return self

    def _first(self, cells: Array) -> Block:
        """The first row with a marked cell, on the host, where it can be named."""
        row = int(self.xp.nonzero(self.xp.any(cells, axis=1))[0][0])
        return self.take(slice(row, row + 1)).dense()


class DeviceSource(Sliced):
    """Summaries and results are made on the device. Only `blocks` copies rows to the host."""

    def __init__(self, array: Data) -> None:
        check_table(array.shape)
        self.array = array = array.detach() if compat.is_torch_array(array) else array
        self.xp = xp = compat.array_namespace(array)
        self.rows, self.traits = array.shape[0], Traits(array.shape[0], home="remote")
        if xp.isdtype(array.dtype, "complex floating"):
            raise ClosefitError("the data must hold real numbers, not complex ones. Convert it.")
        if compat.is_torch_array(array) and array.layout != xp.strided:
            raise ClosefitError("a sparse tensor cannot be read. Pass a SciPy sparse array.")
        if not _has_float64(array):
            raise ClosefitError(
                "this device has no float64. Move the data to the CPU, or set jax_enable_x64."
            )
        floating = xp.isdtype(array.dtype, "real floating")
        epsilon = float(xp.finfo(array.dtype).eps) if floating else 0.0
        self.schema = Schema.unnamed(array.shape[1], epsilon)

    def block(self, rows: slice) -> Block:
        xp, numbers = self.xp, range(self.rows)[rows]
        values, low = self.array[numbers.start : numbers.stop : numbers.step, :], None
        if values.dtype == xp.uint64:  # which has hardly any arithmetic on a device
            high, low = widen(to_host(values))
            put = DeviceBlock(values, self.columns, numbers).put
            values, low = put(high), None if low is None else put(low)
        elif values.dtype == xp.int64 and xp.any(large := xp.abs(values) > 2**53):
            low = xp.where(large, values & 2047, xp.zeros_like(values))
            values, low = xp.astype(values - low, xp.float64), xp.astype(low, xp.float64)
        return DeviceBlock(values, self.columns, numbers, low=low)

    def _blocks(self) -> Iterator[Block]:
        return map(self.block, even_slices(self.rows, _BLOCK_VALUES // len(self.columns) + 1))

    def blocks(self) -> Iterator[Block]:
        return (block.dense() for block in self._blocks())

    def fold(self, summarise: Summarise[T], merge: Merge[T], *, bulky: bool = False) -> T:
        return fold_blocks(self._blocks(), summarise, merge, bulky=True)

    gather = Source.gather

    def apply(
        self, function: RowFunction, names: Sequence[str] | str, dtype: Any = np.float64
    ) -> Data:
        blocks = self._blocks() if self.rows else [self.block(slice(0))]
        results = self.xp.concat([block.put(function(block)) for block in blocks])
        return self.xp.astype(results, getattr(self.xp, np.dtype(dtype).name), copy=False)
