"""A label for each row, from a column of the data or from a sequence beside it."""

import unicodedata
from typing import Any

import numpy as np

from closefit.errors import ClosefitError
from closefit.sources.pairing import check_same_order
from closefit.sources.source import Source
from closefit.types import Data, Indices


def labels_of(source: Source, labels: Data, rows: int, at: Indices | None = None) -> list[Any]:
    """The labels of all rows, or of those at these ascending positions. None marks a gap."""
    if isinstance(labels, str):
        cells = source.cells(labels, at)
    else:
        check_same_order(source, labels)
        given = np.asarray(labels)
        if given.shape != (rows,):
            raise ClosefitError(
                f"the labels have the shape {given.shape}. Give one for each of {rows:,} rows."
            )
        cells = (given if at is None else given[at]).tolist()
    return list(map(_tidied, cells))


def _tidied(cell: Any) -> Any:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell) or None  # two spellings of é are one group
    if isinstance(cell, list | dict | np.ndarray):  # these cannot be compared or counted
        return str(cell)
    try:
        return cell if cell == cell else None
    except TypeError:  # pandas' NA is neither equal to itself nor unequal
        return None


def check_same_labels(a: Source, b: Source) -> None:
    """Rows go together by position, so a shared column of ids that says otherwise is refused."""
    rows = a.traits.rows
    if rows is None or rows != b.traits.rows:
        return
    for name in [name for name in a.schema.labels if name in b.schema.labels][:1]:
        ours, theirs = labels_of(a, name, rows), labels_of(b, name, rows)
        if ours != theirs and len(set(ours)) == len(ours) and set(ours) == set(theirs):
            raise ClosefitError(
                f'X and y have the same "{name}" in different orders, and rows are paired by '
                "position. Sort or merge them on it first."
            )
