"""Values that go with the rows, one for one: weights, responses and labels."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from closefit.errors import ClosefitError, counted
from closefit.types import Data
from .block import Block, as_list, beside
from .source import Derived, Source

Join = Callable[[Block, Block], Block]


def with_columns(source: Source, others: Source, names: tuple[str, ...]) -> Source:
    """The source with the columns of another at its right, under these names."""

    def join(left: Block, right: Block) -> Block:
        return beside(left, replace(right, columns=names))

    both = paired(source, others, "responses", join)
    epsilon = np.concatenate([source.schema.epsilon, others.schema.epsilon])
    codes = source.schema.may_have_codes | others.schema.may_have_codes
    both.schema = replace(
        source.schema, columns=source.columns + names, epsilon=epsilon, may_have_codes=codes
    )
    return both


def require_one_per_row(source: Source, count: int, noun: str) -> None:
    """Refuses rows other than those to which so many results belong."""
    if (rows := source.count_rows(count + 1)) != count:
        raise count_mismatch(count, noun, rows, more=rows > count)


def count_mismatch(count: int, what: str, rows: int, more: bool = False) -> ClosefitError:
    found = counted(rows, "row") + " or more" * more
    return ClosefitError(f"there are {count:,} {what} for {found}. Give one per row.")


@singledispatch
def paired(source: Source, partner: Source, what: str, join: Join) -> Source:
    """The source with each block joined to the same rows of `partner`."""
    held = partner.gather()
    return Derived(of_length(source, len(held), what), lambda b: join(b, held.take(b.index)))


def of_length(source: Source, count: int, what: str) -> Source:
    """The source, which is refused unless it has a row for each of so many values."""
    if source.traits.rows not in (None, count):
        raise count_mismatch(count, what, source.traits.rows)
    return _Counted(source, count, what) if source.traits.rows is None else source


class _Counted(Source):
    """A source of unknown length, whose rows are counted as they pass."""

    def __init__(self, base: Source, count: int, what: str) -> None:
        self.base, self.count, self.what = base, count, what
        self.schema, self.traits = base.schema, base.traits

    def blocks(self) -> Iterator[Block]:
        rows = 0
        for block in self.base.blocks():
            if (rows := rows + len(block)) > self.count:
                raise count_mismatch(self.count, self.what, rows, more=True)
            yield block
        if rows < self.count:
            raise count_mismatch(self.count, self.what, rows)

    def carrying(self, names: Sequence[str]) -> Source:
        return _Counted(self.base.carrying(names), self.count, self.what)


def check_same_order(*given: Data) -> None:
    """Rows go together by position, so pandas indexes that say otherwise are refused."""
    holders = (data.schema if isinstance(data, Source) else data for data in given)
    indexes = [each.index for each in holders if hasattr(getattr(each, "index", None), "equals")]
    for other in indexes[1:]:
        first = indexes[0]
        if len(first) == len(other) and not first.equals(other) and first.isin(other).all():
            raise ClosefitError(
                "the arguments have the same index in different orders, and rows are paired by "
                "position. Align them first, as with y.loc[X.index]."
            )


def weigh_by(block: Block, column: Block) -> Block:
    """The block with the weights in a column of the same rows."""
    weights = column.dense().floats()[:, 0]
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ClosefitError(
            f"the weight of {block.place(row)} is {weights[row]:g}. "
            "Weights must be finite and not negative; 0 leaves a row out."
        )
    return replace(block, weights=weights)


def weigh_by_sigma(block: Block, column: Block) -> Block:
    """The block with weights of 1/σ², for the standard deviations in a column of the same rows."""
    sigma = column.dense().floats()[:, 0]
    valid = (sigma > 1e-100) & (sigma < 1e100)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ClosefitError(
            f"the sigma of {block.place(row)} is {sigma[row]:g}. Give a positive one for every row."
        )
    return replace(block, weights=sigma**-2)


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
        others = (given[j][block.index] if j in given else nothing for j in range(len(named)))
        cells = (next(carried) if own else other for own, other in zip(named, others, strict=True))
        return replace(block, labels=tuple(cells))

    return Derived(source, step)


def labels_in(block: Block, position: int = 0) -> list[Any]:
    """One of a block's labels, in a form that can be compared. None marks a gap."""
    return list(map(_tidied, as_list(block.labels[position])))


def label_texts(block: Block, position: int = 0) -> tuple[str | None, ...]:
    """The same as a result keeps them."""
    return tuple(None if cell is None else str(cell) for cell in labels_in(block, position))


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
    for name in [name for name in a.schema.all_labels if name in b.schema.all_labels][:1]:
        ours, theirs = (
            [cell for block in each.carrying([name]).blocks() for cell in labels_in(block)]
            for each in (a, b)
        )
        if ours != theirs and len(set(ours)) == len(ours) and set(ours) == set(theirs):
            raise ClosefitError(
                f'X and y have the same "{name}" in different orders, and rows are paired by '
                "position. Sort or merge them on it first."
            )
