"""pandas, Polars and Arrow frames, through narwhals."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from closefit.errors import ClosefitError, check_columns
from closefit.types import EPSILON, Array, Data
from .arrays import epsilon_of
from .block import Block, widen
from .embeddings import SAMPLE_ROWS, Vectors
from .source import RowFunction, Schema, Sliced, Traits

_DECIMAL = re.compile(r"\s*[-+<>]?\s*\d+[.,]\d+\s*")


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


class Place(NamedTuple):
    """Where a column is in a frame, and how finely it is stored."""

    position: int
    entry: int | None
    """Which entry it is of the vectors there, if that is what the frame's column holds."""
    epsilon: float | None
    """None for a label."""


def _epsilon(dtype: Any) -> float | None:
    if dtype.is_integer() or dtype == nw.Boolean:
        return 0.0
    if dtype == nw.Float32:
        return float(np.finfo(np.float32).eps)
    return EPSILON if dtype.is_numeric() else None


def _holds_numbers(series: Any) -> bool:
    try:
        _column(series)
    except (TypeError, ValueError):
        return False
    return True


def _column(series: Any) -> tuple[Array, Array]:
    """A column's values with NaN for its gaps, and the part that float64 cannot hold."""
    if series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128):
        high, low = widen(series.fill_null(0).to_numpy())
        return np.where(series.is_null().to_numpy(), np.nan, high), low
    if series.dtype == nw.Object:
        return np.where(series.is_null().to_numpy(), np.nan, series.to_numpy()).astype(float), None
    return series.cast(nw.Float64).to_numpy(), None


class FrameSource(Sliced):
    """The numeric columns of a frame, with one for each entry of a column of vectors."""

    carried: Sequence[str] = ()

    def __init__(self, data: Data, labels: Sequence[str] = ()) -> None:
        self.frame = frame = as_frame(data)
        self.rows, self.traits = len(frame), Traits(len(frame))
        self.dtypes = frame.schema.dtypes()
        self.places: dict[str, Place] = {}
        self.vectors: dict[int, Vectors] = {}
        for position, name in enumerate(map(str, frame.columns)):
            if name in labels:
                self._add(name, Place(position, None, None))
            else:
                self._place(name, position)
        labels = tuple(name for name, place in self.places.items() if place.epsilon is None)
        columns = tuple(name for name, place in self.places.items() if place.epsilon is not None)
        epsilon = np.array([self.places[name].epsilon for name in columns])
        as_text = tuple(filter(self._is_mostly_numbers, labels))
        self.schema = Schema(columns, epsilon, labels, True, nw.maybe_get_index(frame), as_text)

    def _place(self, name: str, position: int) -> None:
        dtype = self.dtypes[position]
        epsilon = _epsilon(dtype)
        if epsilon is None and dtype in (nw.Object, nw.List, nw.Array):
            series = self.frame[:, position]
            if vectors := Vectors.in_column(series):
                self.vectors[position] = vectors
                for entry, part in enumerate(vectors.names(name)):
                    self._add(part, Place(position, entry, epsilon_of(vectors.dtype)))
                return
            epsilon = EPSILON if dtype == nw.Object and _holds_numbers(series) else None
        self._add(name, Place(position, None, epsilon))

    def _add(self, name: str, place: Place) -> None:
        if self.places.setdefault(name, place) is not place:  # as with 1 and "1"
            raise ClosefitError(f'column names must differ, but two are "{name}". Rename one.')

    def _is_mostly_numbers(self, name: str) -> bool:
        cells = self.frame[:SAMPLE_ROWS, self.places[name].position].to_list()
        return 2 * sum(bool(_DECIMAL.fullmatch(str(cell))) for cell in cells) > len(cells)

    def select(self, positions: Sequence[int]) -> Self:
        selected = copy(self)
        selected.schema = self.schema.select(positions)
        return selected

    def like(self, data: Data) -> Self:
        """The same columns in more rows of the same table."""
        other = copy(self)
        other.frame = as_frame(data)
        other.rows, other.traits = len(other.frame), Traits(len(other.frame))
        return other

    def carrying(self, names: Sequence[str]) -> Self:
        check_columns(names, list(self.places))
        other = copy(self)
        other.carried = names
        return other

    def block(self, rows: slice) -> Block:
        numbers = range(self.rows)[rows]
        picked = list(numbers) if numbers.step > 1 else rows
        block, labels = self._numbers(picked, numbers), []
        for j, entry, _ in (self.places[name] for name in self.carried):
            cells = self.frame[picked, j]
            labels.append(cells if entry is None else self.vectors[j].values(cells)[:, entry])
        return replace(block, labels=tuple(labels)) if labels else block

    def _numbers(self, picked: Any, numbers: range) -> Block:
        kept = [self.places[name] for name in self.columns]
        positions = list(dict.fromkeys(place.position for place in kept))
        part = self.frame[picked, positions]
        if {self.dtypes[j] for j in positions} in ({nw.Float64()}, {nw.Float32()}):
            values = part.to_numpy()
            if values.dtype.kind == "f":
                return Block(values, self.columns, numbers)
        stored = dict(zip(positions, part.iter_columns(), strict=True))
        matrices = {j: self.vectors[j].values(stored[j]) for j in positions if j in self.vectors}
        if len(matrices) == len(positions) == 1:
            entries = [place.entry for place in kept]
            return Block(matrices[positions[0]].take(entries, axis=1), self.columns, numbers)
        values, lows = np.empty((len(numbers), len(kept)), order="F"), None
        for j, (position, entry, _) in enumerate(kept):
            if entry is not None:
                values[:, j] = matrices[position][:, entry]
                continue
            values[:, j], low = _column(stored[position])
            if low is not None:
                lows = np.zeros(values.shape) if lows is None else lows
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
        if self.schema.index is not None:
            held.index = self.schema.index
        return held
