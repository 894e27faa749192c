"""Values that go with the rows, one for one: weights, and responses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import singledispatch

import numpy as np

from closefit.errors import ClosefitError, counted
from closefit.sources.block import Block, beside
from closefit.sources.source import Derived, Source
from closefit.types import Data

Join = Callable[[Block, Block], Block]


def with_columns(source: Source, others: Source, names: tuple[str, ...]) -> Source:
    """The source with the columns of another at its right, under these names."""

    def join(left: Block, right: Block) -> Block:
        return beside(left, replace(right, columns=names))

    both = paired(source, others, "responses", join)
    epsilon = np.concatenate([source.schema.epsilon, others.schema.epsilon])
    both.schema = replace(source.schema, columns=source.columns + names, epsilon=epsilon)
    return both


def count_mismatch(count: int, what: str, rows: int | None) -> ClosefitError:
    """The error for values that do not go one to one with the rows."""
    found = "more rows than that" if rows is None else counted(rows, "row")
    return ClosefitError(f"there are {count:,} {what} for {found}. Give one per row.")


@singledispatch
def paired(source: Source, partner: Source, what: str, join: Join) -> Source:
    """The source with each block joined to the same rows of `partner`."""
    held = partner.gather()

    def step(block: Block) -> Block:
        if len(block) and block.numbers[-1] >= len(held):
            raise count_mismatch(len(held), what, None)
        return join(block, held.take(block.index))

    def check_count(rows: int) -> None:
        if rows != len(held):
            raise count_mismatch(len(held), what, rows)

    if source.traits.rows is None:
        return Derived(_Counted(source, check_count), step)
    check_count(source.traits.rows)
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

    # These go through `blocks`, where the counting is.
    fold = Source.fold
    gather = Source.gather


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
