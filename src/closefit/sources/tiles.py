"""Arithmetic between one row and many, which NumPy does slowly along short rows."""

import numpy as np

from closefit.types import Array

_RUN = 2048
"""So many values make NumPy's inner loop long enough."""


class RepeatedRow:
    """A row, and copies of it that meet a run of rows in one loop."""

    def __init__(self, row: Array) -> None:
        self.row, self.count, self.copies = row, _RUN // len(row) + 1, row

    def apply(self, operation: np.ufunc, rows: Array, out: Array) -> Array:
        """`operation(rows, row)`, written to `out` and computed in its precision."""
        if rows.dtype != out.dtype:  # quicker by itself than inside the operation
            out[...] = rows
            rows = out
        runs = len(rows) // self.count
        whole = runs * self.count if runs > 1 and self.count > 8 and rows.flags.c_contiguous else 0
        if not whole:
            return operation(rows, self.row, out=out)
        if self.copies is self.row:
            self.copies = self.row[None].repeat(self.count, axis=0)
        shape = runs, *self.copies.shape
        operation(rows[:whole].reshape(shape), self.copies, out=out[:whole].reshape(shape))
        operation(rows[whole:], self.row, out=out[whole:])
        return out
