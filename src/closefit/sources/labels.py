"""A label for each row, from a column of the data or from a sequence beside it."""

import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np

from closefit.errors import ClosefitError
from closefit.sources.block import Block, as_list
from closefit.sources.pairing import check_same_order, of_length
from closefit.sources.source import Derived, Source
from closefit.types import Data


def with_labels(source: Source, *labels: Data) -> Source:
    """The source with these `labels` in every block: a column's name, one per row, or None."""
    source = source.carrying([label for label in labels if isinstance(label, str)])
    given = {}
    for j, label in enumerate(labels):
        if not isinstance(label, str | None):
            check_same_order(source, label)
            given[j] = cells = np.asarray(label)
            if cells.ndim != 1:
                raise ClosefitError(f"the labels have the shape {cells.shape}. Give one per row.")
            source = of_length(source, len(cells), "labels")
    named = [isinstance(label, str) for label in labels]

    def step(block: Block) -> Block:
        carried, nothing = iter(block.labels), np.broadcast_to(np.array(None), len(block))
        beside = (given[j][block.index] if j in given else nothing for j in range(len(named)))
        cells = (next(carried) if own else other for own, other in zip(named, beside, strict=True))
        return replace(block, labels=tuple(cells))

    return Derived(source, step)


def labels_in(block: Block, position: int = 0) -> list[Any]:
    """One of a block's labels, in a form that can be compared. None marks a gap."""
    return list(map(_tidied, as_list(block.labels[position])))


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
    if a.traits.rows is None or a.traits.rows != b.traits.rows:
        return
    for name in [name for name in a.schema.labels if name in b.schema.labels][:1]:
        ours, theirs = (
            [cell for block in each.carrying([name]).blocks() for cell in labels_in(block)]
            for each in (a, b)
        )
        if ours != theirs and len(set(ours)) == len(ours) and set(ours) == set(theirs):
            raise ClosefitError(
                f'X and y have the same "{name}" in different orders, and rows are paired by '
                "position. Sort or merge them on it first."
            )
