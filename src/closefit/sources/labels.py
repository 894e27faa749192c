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
    try:
        return cell if cell == cell else None
    except TypeError:  # pandas' NA is neither equal to itself nor unequal
        return None
