"""NumPy arrays, memory maps and nested lists."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from closefit.errors import ClosefitError
from closefit.types import Array, Data
from .affine import Affine
from .block import Block, host, rows_per_block, rows_to_repay
from .slices import even_slices
from .source import RowFunction, Schema, Sliced, Traits, no_rows

_SHARED_OPERATIONS = 4e7
"""The work of a Gram matrix from which it repays waking a second thread."""


def is_on_device(data: Data) -> bool:
    """Whether the data is an array of another library that follows the array API standard."""
    return (
        hasattr(data, "__dlpack__") and hasattr(data, "device") and not isinstance(data, np.ndarray)
    )


def as_numbers(data: Data, what: str = "the data") -> Array:
    """A NumPy array of real numbers, with NaN for masked cells and for None."""
    try:
        if is_on_device(data):
            data = host(data)
        if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
            data = np.ma.array(data)
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        array = np.asarray(data)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ClosefitError(
            f"cannot read {what} as numbers: {error}. Pass rows of equal length."
        ) from None
    if array.dtype.kind not in "fiub":
        raise ClosefitError(
            f"{what} must hold real numbers, not {array.dtype.name}. "
            "Convert it, or pass a data frame, where text columns are labels."
        )
    return array


def check_table(shape: Sequence[int]) -> None:
    if len(shape) == 1 and not shape[0]:
        raise no_rows()
    if len(shape) != 2 or not shape[1]:
        raise ClosefitError(
            f"the data must be a table of rows and columns, but its shape is {tuple(shape)}. "
            "Use reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )


def epsilon_of(dtype: Array) -> float:
    """The relative spacing of a dtype's values."""
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


class ArraySource(Sliced):
    """An array that is read where it lies, a block at a time."""

    def __init__(self, array: Array) -> None:
        check_table(array.shape)
        self.array, self.rows = array, array.shape[0]
        self.schema = Schema.unnamed(array.shape[1], epsilon_of(array.dtype))
        may_be_widened = array.dtype.itemsize > (8 if array.dtype.kind == "f" else 4)
        self.traits = Traits(self.rows, home="local" if may_be_widened else "array")

    def blocks(self) -> Iterator[Block]:
        width = len(self.columns)
        step = rows_per_block(width)
        # views cost nothing, and a larger one repays its summary better
        if self.traits.home == "array":
            step = max(step, rows_to_repay(width, max(self.array.dtype.itemsize, 4)))
            if self.rows * width * (20 + width) > _SHARED_OPERATIONS:
                step = min(step, max(self.rows // 2 + 1, width // 2))
        return map(self.block, even_slices(self.rows, step))

    def apply(
        self, function: RowFunction, names: Sequence[str] | str, dtype: Any = np.float64
    ) -> Data:
        if isinstance(function, Affine) and function.dtype is dtype and self.traits.home == "array":
            return function(self.gather())  # which writes straight into its result
        return super().apply(function, names, dtype)

    def block(self, rows: slice) -> Block:
        return Block.of(self.array[rows], self.columns, range(self.rows)[rows])
