"""A block: some consecutive rows, as the engine receives them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self, cast

import numpy as np

from closefit.errors import ClosefitError, option, row_name
from closefit.types import Array, Floats, Indices
from .tiles import RepeatedRow

BLOCK_VALUES = 2**20


def rows_per_block(width: int) -> int:
    """Rows that repay a block's width × width summary and still fit in a few megabytes."""
    return max(BLOCK_VALUES // width, min(4096, 4 * BLOCK_VALUES // width), 8)


def rows_to_repay(width: int, itemsize: int) -> int:
    """Rows whose product dwarfs the handling of its width × width result, within 32 MB."""
    return min(12 * width, 2**25 // (itemsize * width))


@dataclass(frozen=True, slots=True)
class Block:
    """Rows in their stored dtype, with what is needed to name a cell in an error."""

    values: Array
    columns: tuple[str, ...]
    numbers: range | Indices
    """Each row's position in the whole data."""
    weights: Floats | None = None
    low: Floats | None = None
    """What rounding to float64 took from each value, for 64-bit integers and the like."""
    labels: tuple[Array, ...] = ()
    """The columns that are carried along: each an array or a series, of cells as they stand."""

    sparse: ClassVar[bool] = False

    @classmethod
    def of(cls, values: Array, columns: tuple[str, ...], numbers: range | Indices) -> Self:
        """A block of a NumPy array, with no digit lost to float64."""
        values, low = widen(values)
        return cls(values, columns, numbers, low=low)

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def positions(self) -> Indices:
        """`numbers` as an array."""
        numbers = self.numbers
        if isinstance(numbers, range):
            return np.arange(numbers.start, numbers.stop, numbers.step)
        return numbers

    @property
    def index(self) -> slice | Indices:
        """Picks these rows from an array that has all rows."""
        numbers = self.numbers
        if isinstance(numbers, range):
            return slice(numbers.start, numbers.stop, numbers.step)
        return numbers

    @property
    def xp(self) -> Any:
        """The library that holds the values."""
        return np

    def put(self, array: Array) -> Array:
        """A NumPy array, where the values are."""
        return array

    def floats(self) -> Array:
        """The values in float64. Not a copy, so not to be written to."""
        return self.xp.astype(self.values, self.xp.float64, copy=False)

    def minus(self, high: Floats, low: Floats | None = None, dtype: Any = np.float64) -> Array:
        """The rows less the point `high + low`, in a new array."""
        moved = self._difference(high, dtype)
        if self.low is not None:
            moved += self.low
        return moved if low is None else self.shifted(moved, low)

    def _difference(self, point: Floats, dtype: Any) -> Array:
        moved = np.empty_like(self.values, dtype, subok=False)
        return RepeatedRow(point.astype(dtype)).apply(np.subtract, self.values, moved)

    def shifted(self, moved: Array, step: Floats) -> Array:
        """What `minus` gave, less a further step. It may be overwritten."""
        return RepeatedRow(step).apply(np.subtract, moved, moved)

    def mapped(self, factors: Floats, shifts: Floats) -> Self:
        """The block with each column times a factor and plus a shift. Gaps stay gaps."""
        return replace(self, values=self.floats() * self.put(factors) + self.put(shifts))

    def project(self, high: Floats, low: Floats, directions: Floats) -> Array:
        """The rows less the point `high + low`, times an (m, k) matrix. Infinity is refused."""
        return self.finite().minus(high, low) @ self.put(directions)

    def dense(self) -> "Block":
        """The block in a NumPy array."""
        return self

    def take(self, rows: Any) -> Self:
        """The rows that a slice, a mask or an index array picks."""
        return replace(
            self,
            values=self.pick(self.values, rows, 0),
            numbers=self._numbers_of(rows),
            weights=None if self.weights is None else self.weights[rows],
            low=None if self.low is None else self.pick(self.low, rows, 0),
            labels=tuple(cells[_as_index(rows)] for cells in self.labels),
        )

    def _numbers_of(self, rows: Any) -> range | Indices:
        numbers = self.numbers
        if isinstance(rows, slice) or not isinstance(numbers, range):
            return cast("range | Indices", numbers[rows])
        return numbers.start + numbers.step * np.asarray(_as_index(rows), np.intp)

    def numbered_from(self, start: int) -> Self:
        """The block as a part of larger data, in which its own data starts at this position."""
        old = self.numbers
        if isinstance(old, range):
            return replace(self, numbers=range(start + old.start, start + old.stop, old.step))
        return replace(self, numbers=start + old)

    def without_zero_weights(self) -> Self:
        return self if self.weights is None or self.weights.all() else self.take(self.weights > 0)

    @property
    def relative(self) -> bool:
        """Whether there are weights that cannot be counts."""
        weights = self.weights  # from 2⁵² on, every float is whole
        return weights is not None and bool(((weights % 1 > 0) | (weights >= 2**52)).any())

    def weighted(self, rows: Array) -> Array:
        """One row for each of the block's, times the root of its weight."""
        return rows if self.weights is None else rows * self.put(np.sqrt(self.weights)[:, None])

    def select(self, positions: Sequence[int] | slice) -> Self:
        picked = positions if isinstance(positions, slice) else list(positions)
        names = self.columns
        return replace(
            self,
            values=self.pick(self.values, picked, 1),
            columns=names[picked] if isinstance(picked, slice) else tuple(names[j] for j in picked),
            low=None if self.low is None else self.pick(self.low, picked, 1),
        )

    def pick(self, array: Array, index: Any, axis: int) -> Array:
        return array[:, index] if axis else array[index]

    def cut(self, rows: int) -> Iterator[Self]:
        """Consecutive blocks of at most this many rows."""
        for start in range(0, len(self), rows):
            yield self if rows >= len(self) else self.take(slice(start, start + rows))

    def tiles(self, rows: int) -> Iterator[Self]:
        """The same, where small tiles are worked on quicker because they stay in cache."""
        return self.cut(rows)

    def gaps(self) -> Array:
        """A mask of the cells with a gap. Infinity is refused."""
        values = self.floats()
        self.refuse(np.isinf(values), "is infinite. Correct it, or make it a gap (NaN).")
        return np.isnan(values)

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.values).all())

    def finite(self) -> Self:
        """This block, if it holds no infinity."""
        if not self.is_finite():
            self.gaps()
        return self

    def incomplete(self) -> Array:
        """A mask of the rows with a gap. Infinity is refused."""
        if self.values.dtype.kind != "f":
            return np.zeros(len(self), bool)
        with np.errstate(invalid="ignore", over="ignore"):  # a product is the quickest search
            flawed = ~np.isfinite(
                np.dot(self.values, np.ones(len(self.columns), self.values.dtype))
            )
        if len(at := np.flatnonzero(flawed)):
            flawed[at] = self.take(at).gaps().any(axis=1)
        return flawed

    def usable(self) -> "Block":
        """The rows that a fit counts, as a dense block."""
        return self.dense().without_zero_weights().complete()

    def complete(self) -> Self:
        """The rows without a gap."""
        gappy = self.incomplete()
        return self.take(np.flatnonzero(~gappy)) if gappy.any() else self

    def refuse_gaps(self) -> Self:
        """This block, if it has no gap."""
        remedy = f"leave such rows out with {option('missing', 'drop')}"
        self.refuse(self.gaps(), f"is a gap. Fill it, or {remedy}.")
        return self

    def place(self, row: int) -> str:
        return row_name(int(self.numbers[row]))

    def refuse(self, cells: Array, complaint: str) -> None:
        """Raises an error that names the first marked cell, if there is one."""
        if cells.any():
            row, column = np.argwhere(cells)[0]
            raise ClosefitError(f'{self.place(row)}, column "{self.columns[column]}" {complaint}')


def host(array: Array) -> Array:
    """An array of any library as NumPy's. Only small ones should cross."""
    if isinstance(array, np.ndarray | np.generic):
        return array
    from .devices import to_host

    return to_host(array)


def widen(values: Array) -> tuple[Array, Floats | None]:
    """Values that float64 holds exactly, and the remainder if there has to be one."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind == "f" and size > 8:
        high = values.astype(np.float64)
        return high, np.subtract(values, high, out=np.zeros_like(high), where=np.isfinite(high))
    if kind in "iu" and size == 8 and values.size and max(values.max(), -int(values.min())) > 2**53:
        large = (values > 2**53) | (values < -(2**53))
        low = np.where(large, values & 2047, 0)  # clearing 11 of 64 bits leaves 53
        return (values - low).astype(np.float64), low.astype(np.float64)
    return values, None


def stack(blocks: Sequence[Block]) -> Block:
    """Consecutive blocks as one."""
    if len(blocks) == 1:
        return blocks[0]
    has_low = any(b.low is not None for b in blocks)
    lows = [np.zeros(b.values.shape) if b.low is None else b.low for b in blocks if has_low]
    labels = zip(*(b.labels for b in blocks), strict=True)
    weights = [b.weights for b in blocks if b.weights is not None]
    return replace(
        blocks[0],
        values=np.concatenate([b.values for b in blocks]),
        numbers=np.concatenate([b.positions for b in blocks]),
        weights=np.concatenate(weights) if weights else None,
        low=np.concatenate(lows) if lows else None,
        labels=tuple(np.fromiter(chain(*map(as_list, parts)), object) for parts in labels),
    )


def beside(left: Block, right: Block) -> Block:
    """The columns of two blocks of the same rows."""
    xp, pair = left.xp, [left.floats(), left.put(right.floats())]
    low = None
    if left.low is not None or right.low is not None:
        parts = zip([left.low, right.low], pair, strict=True)
        low = xp.concat(
            [xp.zeros_like(v) if own is None else left.put(own) for own, v in parts], axis=1
        )
    return replace(
        left, values=xp.concat(pair, axis=1), columns=left.columns + right.columns, low=low
    )


def as_list(cells: Array) -> list[Any]:
    """One of a block's `labels` as Python's values."""
    return list(cells.tolist() if isinstance(cells, np.ndarray) else cells.to_list())


def _as_index(rows: Any) -> Any:
    return np.flatnonzero(rows) if getattr(rows, "dtype", None) == np.bool_ else rows
