"""Columns that hold a vector in each cell, as embeddings are stored."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from closefit.errors import ClosefitError, option
from closefit.types import Array

SAMPLE_ROWS = 100


class Vectors(NamedTuple):
    """The form that a column's cells share."""

    length: int
    dtype: Any

    @classmethod
    def in_column(cls, series: Any) -> "Vectors | None":
        """The form, if the first cells of an object or list column are floats, all as many."""
        if series.dtype != nw.Object and not series.dtype.inner.is_float():
            return None
        cells = series.head(SAMPLE_ROWS).drop_nulls().to_numpy()
        if not all(isinstance(cell, list | np.ndarray) for cell in cells):
            return None
        try:
            sample = np.array(list(cells))
        except ValueError:  # of unequal lengths
            return None
        if sample.ndim != 2 or sample.dtype.kind != "f" or not sample.size:
            return None
        return cls(sample.shape[1], sample.dtype)

    def names(self, column: str) -> list[str]:
        """One for each entry: e[0], e[1], …"""
        return [f"{column}[{i}]" for i in range(self.length)]

    def values(self, series: Any) -> Array:
        """The cells as rows, with gaps for an empty cell."""
        present = ~series.is_null().to_numpy()
        cells = series.drop_nulls().to_numpy()
        try:
            rows = cells if cells.ndim == 2 else np.array(list(cells))
            rows = rows.reshape(len(cells), self.length).astype(self.dtype, copy=False)
        except (TypeError, ValueError):
            raise ClosefitError(
                f'not every cell of "{series.name}" holds {self.length:,} numbers. '
                f"Correct them, or leave the column out with {option('exclude', series.name)}."
            ) from None
        if present.all():
            return rows
        values = np.full((len(present), self.length), np.nan, rows.dtype)
        values[present] = rows
        return values
