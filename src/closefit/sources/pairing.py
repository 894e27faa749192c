"""Values that go with the rows, one for one: weights, responses and labels."""

from collections.abc import Callable, Iterator, Sequence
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


def count_mismatch(count: int, what: str, rows: int, more: bool = False) -> ClosefitError:
    """The error for values that do not go one to one with so many rows, or `more`."""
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
