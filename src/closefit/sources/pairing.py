"""Values that go with the rows, one for one: weights, and responses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from closefit.errors import ClosefitError, counted
from closefit.sources.arrays import as_numbers
from closefit.sources.block import Block, beside
from closefit.sources.source import Derived, Source
from closefit.types import Data

T = TypeVar("T")
Join = Callable[[Block, Block], Block]


def with_weights(source: Source, weights: Data) -> Source:
    """The source with one weight for each row."""
    return paired(source, column_source(weights, "the weights"), "weights", _weigh_by)


def column_source(values: Data, what: str) -> Source:
    """One number per row, as a source of one column."""
    from closefit.sources import is_lazy, open_source

    if not is_lazy(values):
        values = as_numbers(values, what)
    if values.ndim != 1:
        raise ClosefitError(f"{what} need one number per row, but their shape is {values.shape}.")
    return open_source(values.to_frame() if hasattr(values, "to_frame") else values[:, None])


def weighted_by_last(source: Source) -> Source:
    """The source with its last column as the weights of the others."""
    return Derived(
        source,
        lambda block: _weigh_by(block.select(slice(-1)), block.select(slice(-1, None))),
        source.columns[:-1],
        source.grain[:-1],
    )


def with_columns(source: Source, others: Source) -> Source:
    """The source with the columns of another at its right."""
    both = paired(source, others, "responses", beside)
    both.columns += others.columns
    both.grain = np.concatenate([source.grain, others.grain])
    return both


def _weigh_by(block: Block, column: Block) -> Block:
    weights = column.dense().floats()[:, 0]
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ClosefitError(
            f"the weight of {block.place(row)} is {weights[row]:g}. "
            "Weights must be finite and not negative; 0 leaves a row out."
        )
    return replace(block, weights=weights)


def count_mismatch(count: int, what: str, rows: int | None) -> ClosefitError:
    """The error for values that do not go one to one with the rows."""
    found = "more rows than that" if rows is None else counted(rows, "row")
    return ClosefitError(f"there are {count:,} {what} for {found}. Give one per row.")


def paired(source: Source, partner: Source, what: str, join: Join) -> Source:
    """The source with each block joined to the same rows of `partner`."""
    if hasattr(source, "paired_with"):
        return source.paired_with(partner, what, join)  # type: ignore[no-any-return]
    held = partner.gather()

    def step(block: Block) -> Block:
        if len(block) and block.numbers[-1] >= len(held):
            raise count_mismatch(len(held), what, None)
        return join(block, held.take(block.index))

    def check_count(rows: int) -> None:
        if rows != len(held):
            raise count_mismatch(len(held), what, rows)

    if source.rows is None:
        return Derived(_Counted(source, check_count), step)
    check_count(source.rows)
    return Derived(source, step)


class _Counted(Derived):
    """A source of unknown length, whose rows are counted as they pass."""

    def __init__(self, base: Source, check_count: Callable[[int], None]) -> None:
        super().__init__(base, lambda block: block)
        self.check_count = check_count

    def blocks(self) -> Iterator[Block]:
        rows = 0
        for block in self.base.blocks():
            rows += len(block)
            yield block
        self.check_count(rows)

    def fold(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], *, bulky: bool = False
    ) -> T:
        return Source.fold(self, summarise, merge, bulky=bulky)

    def gather(self) -> Block:
        return Source.gather(self)


def check_same_order(*given: Data) -> None:
    """Rows go together by position, so pandas indexes that say otherwise are refused."""
    indexes: list[Data] = [
        index for data in given if hasattr(index := getattr(data, "index", None), "equals")
    ]
    for other in indexes[1:]:
        first = indexes[0]
        if len(first) == len(other) and not first.equals(other) and first.isin(other).all():
            raise ClosefitError(
                "the arguments have the same index in different orders, and rows are paired by "
                "position. Align them first, as with y.loc[X.index]."
            )
