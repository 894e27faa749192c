"""Columns that hold a vector in each cell, as embeddings are stored."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.types import Array


def entries_of(name: str, length: int) -> list[str]:
    """e[0], e[1], …"""
    return [f"{name}[{i}]" for i in range(length)]


def vector_in(columns: Sequence[str]) -> str | None:
    """The name of the column of vectors, if these are its entries in order."""
    is_entry = bool(columns) and columns[0].endswith("[0]")
    return (
        columns[0][:-3]
        if is_entry and list(columns) == entries_of(columns[0][:-3], len(columns))
        else None
    )


class Vectors(NamedTuple):
    """The form that a column's cells share."""

    name: str
    length: int
    dtype: Any

    @classmethod
    def of(cls, name: str, cells: Sequence[Any]) -> "Vectors | None":
        """The form, if some first cells hold numbers, and nearly all of them as many."""
        if not all(isinstance(cell, list | np.ndarray) for cell in cells):
            return None
        lengths = Counter(len(cell) for cell in cells if len(cell))
        length, count = (lengths.most_common(1) or [(0, 0)])[0]
        if count <= 0.9 * lengths.total():
            return None
        try:
            sample = np.array([cell for cell in cells if len(cell) == length])
        except ValueError:  # lists of lists
            return None
        kinds = "fiu" if length > 2 else "f"  # a pair of whole numbers is a range or a key
        is_matrix = sample.ndim == 2 and sample.dtype.kind in kinds
        return cls(name, length, sample.dtype) if is_matrix else None

    def names(self) -> list[str]:
        return entries_of(self.name, self.length)

    def values(self, series: Any) -> Array:
        """The cells as rows, with gaps for an empty cell."""
        present = ~series.is_null().to_numpy()
        cells = series.drop_nulls().to_numpy()
        try:
            if cells.ndim == 1:
                filled = np.fromiter(map(len, cells), bool, len(cells))
                present[present], cells = filled, np.array(list(cells[filled]))
            rows = cells.reshape(len(cells), self.length)
            rows = rows if rows.dtype.kind in "fiu" else rows.astype(np.float64)
        except (TypeError, ValueError):
            raise ClosefitError(
                f'not every cell of "{self.name}" holds {self.length:,} numbers. '
                f"Correct them, or leave the column out with {option('exclude', self.name)}."
            ) from None
        if present.all():
            return rows
        values = np.full((len(present), self.length), np.nan, np.result_type(rows, np.float32))
        values[present] = rows
        return values
