"""pandas, Polars and Arrow frames, through narwhals."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, Self, TypeVar

import narwhals as nw
import numpy as np

from closefit.errors import ClosefitError
from closefit.sources.block import Block, rows_per_block, widen
from closefit.sources.slices import even_slices, spread
from closefit.sources.source import RowFunction, Source
from closefit.types import EPSILON, Array, Data, Indices

T = TypeVar("T")


def as_frame(data: Data) -> Any:
    """A narwhals frame. A series becomes a frame of one column."""
    if type(data).__name__ == "RecordBatch":  # Arrow's block of a table
        data = nw.dependencies.get_pyarrow().Table.from_batches([data])
    try:
        frame = nw.from_native(data, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ClosefitError(f"column names must differ. Rename them: {error}") from None
    except TypeError:
        raise ClosefitError(
            f"cannot read rows from a {type(data).__name__}. Pass an array or a data frame."
        ) from None
    if isinstance(frame, nw.Series):
        return frame.alias(str(frame.name or "y")).to_frame()
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _holds_numbers(frame: Any, position: int, dtype: Any) -> bool:
    if dtype != nw.Object:
        return bool(dtype.is_numeric() or dtype == nw.Boolean)
    try:
        _column(frame[:, position])
    except (TypeError, ValueError):
        return False
    return True


def _grain(dtype: Any) -> float:
    if dtype.is_integer() or dtype == nw.Boolean:
        return 0.0
    return float(np.finfo(np.float32).eps) if dtype == nw.Float32 else EPSILON


def _column(series: Any) -> tuple[Array, Array]:
    """A column's values with NaN for its gaps, and the part that float64 cannot hold."""
    if series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128):
        high, low = widen(series.fill_null(0).to_numpy())
        return np.where(series.is_null().to_numpy(), np.nan, high), low
    if series.dtype == nw.Object:
        return np.where(series.is_null().to_numpy(), np.nan, series.to_numpy()).astype(float), None
    return series.cast(nw.Float64).to_numpy(), None


class FrameSource(Source):
    """The numeric columns of a frame. The others are labels."""

    rows: int

    def __init__(self, data: Data) -> None:
        self.frame = frame = as_frame(data)
        self.rows, self.index = len(frame), nw.maybe_get_index(frame)
        self.names = names = tuple(map(str, frame.columns))
        self.dtypes = frame.schema.dtypes()
        numeric = [_holds_numbers(frame, j, dtype) for j, dtype in enumerate(self.dtypes)]
        self.labels = tuple(name for name, kept in zip(names, numeric, strict=True) if not kept)
        self._keep([j for j, kept in enumerate(numeric) if kept])

    def _keep(self, positions: list[int]) -> None:
        self.positions, self.columns = positions, tuple(self.names[j] for j in positions)
        self.kinds = {self.dtypes[j] for j in positions}
        self.grain = np.array([_grain(self.dtypes[j]) for j in positions])

    def select(self, positions: Sequence[int]) -> Self:
        selected = copy(self)
        selected._keep([self.positions[j] for j in positions])
        return selected

    def blocks(self) -> Iterator[Block]:
        return map(self._block, even_slices(self.rows, rows_per_block(len(self.columns))))

    def glance(self, summarise: Callable[[Block], T], rows: int) -> T:
        return summarise(self._block(spread(self.rows, rows)))

    def cells(self, name: str, at: Indices | None = None) -> list[Any]:
        if name not in self.names:
            return super().cells(name, at)
        column = self.frame[:, self.names.index(name)]
        return list((column if at is None else column[at.tolist()]).to_list())

    def gather(self) -> Block:
        return self._block(slice(None))

    def _block(self, rows: slice) -> Block:
        numbers = range(self.rows)[rows]
        part = self.frame[list(numbers) if numbers.step > 1 else rows, self.positions]
        if self.kinds in ({nw.Float64()}, {nw.Float32()}):
            values = part.to_numpy()
            if values.dtype.kind == "f":
                return Block(values, self.columns, numbers)
        values, lows = np.empty(part.shape, order="F"), None
        for j, series in enumerate(part.iter_columns()):
            values[:, j], low = _column(series)
            if low is not None:
                lows = np.zeros(part.shape) if lows is None else lows
                lows[:, j] = low
        return Block(values, self.columns, numbers, low=lows)

    def apply(self, function: RowFunction, names: Sequence[str] | str) -> Data:
        results = super().apply(function, names)
        backend = self.frame.implementation
        held: Any
        if isinstance(names, str):
            held = nw.new_series(names, results, backend=backend).to_native()
        else:
            held = nw.from_numpy(results, list(names), backend=backend).to_native()
        if self.index is not None:
            held.index = self.index
        return held
