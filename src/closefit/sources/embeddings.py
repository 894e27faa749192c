"""Columns that hold a vector in each cell, as embeddings are stored."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.types import Array

_LEAST_AGREEMENT = 0.9  # lists are vectors if more have one length; the few others are errors


def entries_of(name: str, length: int) -> list[str]:
    """The names of a vector's entries: e[0], e[1], …"""
    return [f"{name}[{i}]" for i in range(length)]


def vector_in(columns: Sequence[str]) -> str | None:
    """The name of the column of vectors, if these are its entries in order."""
    if not columns or not columns[0].endswith("[0]"):
        return None
    name = columns[0].removesuffix("[0]")
    if list(columns) != entries_of(name, len(columns)):
        return None
    return name


class Vectors(NamedTuple):
    """The name of a column of vectors, and the length and dtype that its cells share."""

    name: str
    length: int
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, name: str, cells: Sequence[Any]) -> Self | None:
        """Describes a column by its first cells, or gives None if they are no vectors."""
        if not all(isinstance(cell, list | np.ndarray) for cell in cells):
            return None
        lengths = Counter(len(cell) for cell in cells if len(cell))
        if not lengths:
            return None
        length, count = lengths.most_common(1)[0]
        if count <= _LEAST_AGREEMENT * lengths.total():
            return None
        try:
            sample = np.array([cell for cell in cells if len(cell) == length])
        except ValueError:  # lists of ragged lists
            return None
        if sample.ndim != 2 or sample.dtype.kind not in "fiu":
            return None
        if length <= 2 and sample.dtype.kind != "f":  # a pair of whole numbers is a range or a key
            return None
        return cls(name, length, sample.dtype)

    def values(self, series: Any) -> Array:
        """The cells of a narwhals series as rows, with a row of NaN for a null or empty cell."""
        present = ~series.is_null().to_numpy()
        cells = series.drop_nulls().to_numpy()
        try:
            if cells.ndim == 1:  # an array of lists, and not yet a matrix
                filled = np.fromiter(map(len, cells), bool, len(cells))
                present[present] = filled
                cells = np.array(list(cells[filled]))
            rows = cells.reshape(len(cells), self.length)
            if rows.dtype.kind not in "fiu":
                rows = rows.astype(np.float64)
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
