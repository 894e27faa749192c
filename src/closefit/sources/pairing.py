"""Values that go with the rows, one for one: weights, and responses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from closefit.errors import ClosefitError, counted
from closefit.sources.arrays import as_numbers
from closefit.sources.block import Block, beside
from closefit.sources.source import Derived, Source
from closefit.types import Data, Floats

T = TypeVar("T")


def with_weights(source: Source, weights: Data) -> Source:
    """The source with one weight for each row."""
    values = as_numbers(weights, "the weights")
    if values.ndim != 1:
        raise ClosefitError(f"weights need one number per row, but their shape is {values.shape}.")
    column = Block(values[:, None], ("weights",), range(len(values)))
    return paired(source, column, "weights", lambda rows, own: _weigh(rows, own.floats()[:, 0]))


def weighted_by_last(source: Source) -> Source:
    """The source with its last column as the weights of the others."""
    return Derived(
        source,
        lambda block: _weigh(block.select(slice(-1)), block.select(slice(-1, None)).floats()[:, 0]),
        source.columns[:-1],
        source.grain[:-1],
    )


def with_columns(source: Source, others: Source) -> Source:
    """The source with the columns of another, which is held in memory, at its right."""
    both = paired(source, others.gather(), "responses", beside)
    both.columns += others.columns
    both.grain = np.concatenate([source.grain, others.grain])
    return both


def _weigh(block: Block, weights: Floats) -> Block:
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ClosefitError(
            f"the weight of {block.place(row)} is {weights[row]:g}. "
            "Weights must be finite and not negative; 0 leaves a row out."
        )
    return replace(block, weights=weights)


def paired(
    source: Source,
    partner: Block,
    what: str,
    join: Callable[[Block, Block], Block],
) -> Source:
    """The source with each block joined to the same rows of `partner`."""

    def mismatch(rows: str) -> ClosefitError:
        return ClosefitError(f"there are {len(partner):,} {what} for {rows}. Give one per row.")

    def step(block: Block) -> Block:
        if len(block) and block.numbers[-1] >= len(partner):
            raise mismatch("more rows than that")
        return join(block, partner.take(block.index))

    def check_count(rows: int) -> None:
        if rows != len(partner):
            raise mismatch(counted(rows, "row"))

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
