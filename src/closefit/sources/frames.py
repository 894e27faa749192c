"""pandas, Polars and Arrow frames, through narwhals."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from closefit.errors import ClosefitError, check_columns, speaking_to_shell
from closefit.runtime.forks import require_polars
from closefit.types import EPSILON, Array, Data
from .arrays import epsilon_of
from .block import Block
from .cells import Cell, Syntax, is_almost_a_number
from .embeddings import Vectors, vector_in
from .roles import EMPTY, INDEX, SAMPLE_ROWS, guess_labels, kind_of
from .schema import Schema
from .source import RowFunction, Sliced, Traits
from .values import widen

_DIGITS = r"^\s*\d*\s*$"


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
    return frame


_EPSILONS = {"Float16": 2.0**-10, "Float32": 2.0**-23}


class Place(NamedTuple):
    """Where a column is in a frame, and how it is stored."""

    position: int
    epsilon: float | None
    """None for a label."""
    entry: int | None = None
    """Which entry it is of the vectors there, if that is what the frame's column holds."""
    syntax: Syntax | None = None
    """How its numbers are written, if they are stored as text."""


class Hints(NamedTuple):
    """What is known of a frame from outside it."""

    labels: Sequence[str] = ()
    numeric: Sequence[str] = ()
    syntax: Syntax = Syntax()
    indexes: Sequence[object] = ()
    """The columns that were pandas' index."""
    further: Callable[[int], Data] | None = None
    """If the frame is only the head of a table: gives a column's first cells that are not null."""


class FrameSource(Sliced):
    """The numeric columns of a frame, with one for each entry of a column of vectors."""

    carried: Sequence[str] = ()
    start = 0

    def __init__(self, data: Data, hints: Hints = Hints(), guess: bool = True) -> None:  # noqa: B008
        frame, self.hints = as_frame(data), hints
        titles, self.dtypes = list(map(str, frame.columns)), frame.schema.dtypes()
        self._hold(frame, range(len(titles)))
        self.places: dict[str, Place] = {}
        self.vectors: dict[int, Vectors] = {}
        for position, title in enumerate(titles):
            for name, place in self._places(title, position):
                if self.places.setdefault(name, place) is not place:  # as with 1 and "1"
                    raise ClosefitError(
                        f'column names must differ, but two are "{name}". Rename one.'
                    )
        labels = tuple(name for name, place in self.places.items() if place.epsilon is None)
        columns = tuple(name for name, place in self.places.items() if place.epsilon is not None)
        epsilon = np.array([self.places[name].epsilon for name in columns])
        self.schema = Schema(columns, epsilon, labels, True, nw.maybe_get_index(frame))
        if guess and columns:
            guessed = {k: v for k, v in self._guessed().items() if k not in hints.numeric}
            self.schema = replace(self.schema, guessed=guessed)

    def _hold(self, frame: Any, positions: Sequence[int]) -> None:
        if frame.implementation.is_polars():  # which takes a name such as ^a$ for a pattern
            require_polars()
            native = frame.to_native().clone()
            native.columns = list(map(str, positions))
            frame = nw.from_native(native)
        self.frame, self.at = frame, {position: j for j, position in enumerate(positions)}
        self.rows, self.traits = len(frame), Traits(len(frame))

    def _places(self, name: str, position: int) -> list[tuple[str, Place]]:
        dtype, label = self.dtypes[position], [(name, Place(position, None))]
        if name in self.hints.labels:
            return label
        if dtype.is_numeric() or dtype == nw.Boolean:
            single = _EPSILONS.get(str(dtype), EPSILON)
            return [(name, Place(position, 0.0 if _is_integer(dtype) else single))]
        if dtype == nw.Unknown:  # such as pandas' sparse and big-endian columns
            own: Any = getattr(self.frame[:0, position].to_native(), "dtype", None)
            if getattr(own, "kind", "O") in "fiub":
                return [(name, Place(position, epsilon_of(getattr(own, "subtype", own))))]
        if dtype not in (nw.Object, nw.List, nw.Array, nw.String):
            return label
        first = self._first_cells(position)
        if not first and dtype == nw.Array and dtype.inner.is_float():  # its type gives its form
            first = [np.zeros(dtype.size, np.float64 if dtype.inner == nw.Float64 else np.float32)]
        if vectors := Vectors.of(name, first):
            self.vectors[position], epsilon = vectors, epsilon_of(vectors.dtype)
            return [(part, Place(position, epsilon, i)) for i, part in enumerate(vectors.names())]
        syntax = None if dtype.is_nested() else self._syntax_of(name, position, first)
        return [(name, Place(position, EPSILON, syntax=syntax))] if syntax else label

    def _first_cells(self, position: int) -> list[Any]:
        series = self.frame[:, position]
        first = series.head(SAMPLE_ROWS).drop_nulls()
        if not len(first):
            further = self.hints.further
            first = as_frame(further(position))[:, 0] if further else series.drop_nulls()
        return list(first.head(SAMPLE_ROWS).to_numpy()) if len(first) else []

    def _syntax_of(self, name: str, position: int, first: list[Any]) -> Syntax | None:
        """How a column of text or objects writes its numbers, if it is a column of numbers."""
        cells, series = list(map(_cell, first)), self.frame[:, position]
        # Digits alone are ids, and ND alone a state, unless later cells show measurements.
        digits = bool(cells) and all(isinstance(c, str) and c.isdecimal() for c in cells)
        if digits and series.dtype == nw.String:
            later = series.drop_nulls()
            later = later.filter(~later.str.contains(_DIGITS)).head(SAMPLE_ROWS).to_list()
            digits = not any(map(is_almost_a_number, later))
        elif kind_of(cells, self.hints.syntax.kinds(cells)) == "_":
            cells = list(dict.fromkeys(map(_cell, series.drop_nulls().to_list())))[:SAMPLE_ROWS]
        elif self.rows > SAMPLE_ROWS and len(set(cells)) <= 3:  # the rows may be sorted by it
            cells += map(
                _cell, series.gather_every(self.rows // SAMPLE_ROWS).drop_nulls().to_list()
            )
        commas = any(isinstance(c, str) and re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", c) for c in cells)
        syntax = replace(self.hints.syntax, decimal=",") if commas else self.hints.syntax
        kinds = syntax.kinds(cells)
        kind = "t" if digits else kind_of(cells, kinds)
        untold = kind == "_" and ("t" not in kinds or self.hints.further is not None)
        return syntax if kind == "n" or untold or name in self.hints.numeric else None

    def _guessed(self) -> dict[str, str]:
        """The numeric columns that are no measurements."""
        places = {name: self.places[name] for name in self.columns}
        if self.vectors:  # of which those of floats, if there are any, beside tokens or masks
            floats = [j for j, vectors in self.vectors.items() if vectors.dtype.kind == "f"]
            fitted = floats or list(self.vectors)
            return {
                n: "carried beside vectors" for n, p in places.items() if p.position not in fitted
            }
        head = self._numbers(
            slice(SAMPLE_ROWS), range(self.rows)[:SAMPLE_ROWS], strict=False
        ).floats()
        integer = np.array([p.epsilon == 0 or p.syntax is not None for p in places.values()])
        found = {
            self.columns[j]: why for j, why in guess_labels(self.columns, head, integer).items()
        }
        for j in np.flatnonzero(np.isnan(head).all(axis=0) & (self.rows > 1)).tolist():
            if self._is_empty(self.columns[j]):
                found[self.columns[j]] = EMPTY
        stored = getattr(self.frame.to_native(), "schema", None)
        indexes = (getattr(stored, "pandas_metadata", None) or {}).get("index_columns", [])
        return found | {name: INDEX for name in places if name in (*indexes, *self.hints.indexes)}

    def _is_empty(self, name: str) -> bool:
        if further := self.hints.further:
            return not len(further(self.places[name].position))
        with suppress(ClosefitError):  # a cell that is no number is no gap either
            return bool(np.isnan(self.select([self.columns.index(name)]).gather().values).all())
        return False

    def select(self, positions: Sequence[int]) -> Self:
        selected = copy(self)
        selected.schema = self.schema.select(positions)
        return selected

    def like(self, data: Data, positions: Sequence[int] | None = None, start: int = 0) -> Self:
        """The same columns in rows of the same table from `start`, which may hold only some."""
        other, frame = copy(self), as_frame(data)
        other._hold(frame, range(len(self.dtypes)) if positions is None else positions)
        other.schema, other.start = replace(self.schema, index=nw.maybe_get_index(frame)), start
        return other

    def carrying(self, names: Sequence[str]) -> Self:
        check_columns(names, list(self.places))
        other = copy(self)
        other.carried = names
        return other

    def block(self, rows: slice) -> Block:
        numbers = range(self.rows)[rows]
        is_arrow = self.frame.implementation.is_pyarrow()
        picked = list(numbers) if numbers.step > 1 and is_arrow else rows
        block, labels = self._numbers(picked, numbers), []
        for j, _, entry, _ in (self.places[name] for name in self.carried):
            cells = self.frame[picked, self.at[j]]
            labels.append(cells if entry is None else self.vectors[j].values(cells)[:, entry])
        values = self.hints.syntax.with_gaps(block.values)
        return replace(block, values=values, labels=tuple(labels))

    def _numbers(self, picked: Any, numbers: range, strict: bool = True) -> Block:
        kept = [self.places[name] for name in self.columns]
        positions = list(dict.fromkeys(place.position for place in kept))
        if {self.dtypes[j] for j in positions} in ({nw.Float64()}, {nw.Float32()}):
            values = self.frame[picked, [self.at[j] for j in positions]].to_numpy()
            if values.dtype.kind == "f":
                return Block(values, self.columns, numbers)
        part = self.frame[picked, :]
        stored = {j: part[:, self.at[j]] for j in positions}
        matrices = {j: self.vectors[j].values(stored[j]) for j in positions if j in self.vectors}
        if len(matrices) == len(positions) == 1:
            entries = [place.entry for place in kept]
            return Block.of(matrices[positions[0]].take(entries, axis=1), self.columns, numbers)
        block = Block(np.empty((len(numbers), len(kept)), order="F"), self.columns, numbers)
        values, lows = block.values, None
        for j, (position, _, entry, syntax) in enumerate(kept):
            if entry is not None:
                values[:, j] = matrices[position][:, entry]
            elif syntax:
                placed = block.numbered_from(self.start) if strict else None
                values[:, j] = _parsed(stored[position], syntax, placed, j)
            else:
                values[:, j], low = _column(stored[position])
                if low is not None:
                    lows = np.zeros(values.shape) if lows is None else lows
                    lows[:, j] = low
        return replace(block, low=lows)

    def apply(
        self, function: RowFunction, names: Sequence[str] | str, dtype: Any = np.float64
    ) -> Data:
        results = super().apply(function, names, dtype)
        backend = self.frame.implementation
        held: Any
        if isinstance(names, str):
            held = nw.new_series(names, results, backend=backend).to_native()
        elif self.vectors and (name := vector_in(names)):
            held = _column_of_vectors(name, results, backend)
        else:
            held = nw.from_numpy(results, list(names), backend=backend).to_native()
        if self.schema.index is not None:
            held.index = self.schema.index
        return held


def _column_of_vectors(name: str, rows: Array, backend: Any) -> Data:
    library = backend.to_native_namespace()
    if backend.is_pyarrow():
        return library.table(
            {name: library.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])}
        )
    cells = (
        library.Series(name, rows) if backend.is_polars() else np.fromiter(rows, object, len(rows))
    )
    return library.DataFrame({name: cells})


def _is_integer(dtype: Any) -> bool:
    return bool(dtype.is_integer() or dtype == nw.Boolean)


def _column(series: Any) -> tuple[Array, Array]:
    """A column's values with NaN for its gaps, and the part that float64 cannot hold."""
    if series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128):
        high, low = widen(series.fill_null(0).to_numpy())
        return np.where(series.is_null().to_numpy(), np.nan, high), low
    if series.dtype == nw.Unknown:
        return widen(np.asarray(series.to_native()))
    return series.cast(nw.Float64).to_numpy(), None


def _cell(value: Any) -> Cell:
    return float(value) if isinstance(value, Real | Decimal | np.bool_) else str(value).strip()


def _parsed(series: Any, syntax: Syntax, block: Block | None, j: int) -> list[float | None]:
    """Text or objects as numbers. With a block to name it by, any other cell is refused."""
    cells = ["" if value is None else _cell(value) for value in series.to_list()]
    values = list(map(syntax.number, cells))
    if block is not None and None in values:
        row, name = values.index(None), block.columns[j]
        raise ClosefitError(
            f'{block.place(row)}, column "{name}": "{str(cells[row])[:40]}" is not a number. '
            + syntax.remedy(str(cells[row]), name)
            + ("" if speaking_to_shell.get() else " closefit.read takes a frame, and such options.")
        )
    return values
