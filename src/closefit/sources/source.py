"""What every kind of data becomes: named columns, and blocks of rows to fold over."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from closefit.errors import ClosefitError, check_columns
from closefit.runtime.memory import require_memory
from closefit.runtime.threads import in_parallel, merge_all, run_all
from closefit.sources.block import Block, rows_per_block, stack
from closefit.sources.slices import even_slices, spread
from closefit.types import Array, Data, Floats, Indices, T

B = TypeVar("B")

RowFunction = Callable[[Block], Array]
"""Gives one row of results, or one number, for each row of a block."""


@lru_cache(maxsize=8)
def default_names(count: int, prefix: str = "x") -> tuple[str, ...]:
    """x1, x2, …"""
    return tuple(f"{prefix}{j}" for j in range(1, count + 1))


def no_rows() -> ClosefitError:
    """The error for data with nothing in it."""
    return ClosefitError("the data has no rows. Pass one row per point; an iterator is read once.")


def fold_blocks(
    blocks: Iterator[B],
    summarise: Callable[[B], T],
    merge: Callable[[T, T], T],
    *,
    bulky: bool,
    ahead: int = 1,
) -> T:
    """`Source.fold` for blocks in this process."""
    if bulky:
        total = merge_all(merge, map(summarise, blocks))
    else:
        with closing(in_parallel(summarise, blocks, ahead=ahead)) as parts:
            total = merge_all(merge, parts)
    if total is None:
        raise no_rows()
    return total


class Source(ABC):
    """Rows of numbers, wherever they live."""

    columns: tuple[str, ...]
    labels: tuple[str, ...] = ()
    """The columns that hold text or dates."""
    named = True
    """False where the column names are ours, not the user's."""
    rows: int | None = None
    """The number of rows, where that is known without reading them."""
    repeatable = True
    """Whether the rows can be read more than once."""
    in_one_piece = False
    """Whether `gather` gives the rows where they lie, with no copy."""
    remote = False
    """Whether the rows are on a device or a cluster, and should stay there."""
    stored: int | None = None
    """The number of values stored, if the data is sparse."""
    effort = 0
    """What fetching one value costs on each pass, in floating point operations."""
    index: Any = None
    """pandas' labels for the rows."""
    epsilon: Floats
    """The relative spacing of each column's values as stored: 0 for whole numbers."""

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The rows, in order."""

    def fold(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], *, bulky: bool = False
    ) -> T:
        """Summarises every block and merges the summaries, always in the same order.

        With `bulky` summaries the blocks take turns, and BLAS gets the threads.
        """
        # Views cost nothing, and a long queue keeps the threads busy between handovers.
        ahead = 64 if self.in_one_piece and len(self.columns) <= 128 else 1
        return fold_blocks(self.blocks(), summarise, merge, bulky=bulky, ahead=ahead)

    def pilot(self, summarise: Callable[[Block], T], rows: int) -> T:
        """Summarises a few rows that are cheap to reach. For repeatable sources."""
        for block in self.blocks():
            return summarise(block.take(spread(len(block), rows)))
        raise no_rows()

    def count_rows(self, up_to: int) -> int:
        """The number of rows. If that takes reading them, it stops once there are `up_to`."""
        if self.rows is not None:
            return self.rows
        seen = 0
        for block in self.blocks():
            if (seen := seen + len(block)) >= up_to:
                break
        return seen

    def compact(self) -> "Source":
        """The source in sparse blocks, if it is sparse."""
        return self

    def gather(self) -> Block:
        """All rows at once, for the methods that need them in memory."""
        self.require_room()
        if blocks := list(self.blocks()):
            return stack(blocks)
        raise no_rows()

    def require_room(self) -> None:
        """Refuses to gather rows that are known to be too many."""
        rows, width = self.rows or 0, len(self.columns)
        require_memory(2 * rows * width, f"holding all {rows:,} × {width:,} values")

    def apply(self, function: RowFunction, names: Sequence[str] | str) -> Data:
        """The function's results for all rows, held as the user holds the rows.

        `names` is a string where the function gives one number per row.
        """
        width = () if isinstance(names, str) else (len(names),)
        if self.rows is None:
            return np.concatenate([np.empty((0, *width)), *in_parallel(function, self.blocks())])
        results = np.empty((self.rows, *width))

        def fill(block: Block) -> None:
            results[block.index] = function(block)

        run_all(fill, self.blocks())
        return results

    def cells(self, name: str, at: Indices | None = None) -> list[Any]:
        """A column's cells as they stand, in all rows or at these ascending positions."""
        if name in self.labels:
            raise ClosefitError(f'a stream does not keep "{name}". Give a label for each row.')
        check_columns([name], self.columns)
        column = self.select([self.columns.index(name)]).gather().values[:, 0]
        return list((column if at is None else column[at]).tolist())

    def numbers_as_text(self) -> list[str]:
        """The labels that look like measurements, as a column with one "<LOD" in it does."""
        return []

    def select(self, positions: Sequence[int]) -> "Source":
        """The columns at these positions."""
        names = tuple(self.columns[j] for j in positions)
        run = range(min(positions), max(positions) + 1)
        # Neighbouring columns are a view, where others would be a copy.
        picked = slice(run.start, run.stop) if list(positions) == list(run) else positions
        return Derived(
            self, lambda block: block.select(picked), names, self.epsilon[list(positions)]
        )


class Derived(Source):
    """A source whose blocks pass through one more step, wherever they are worked on."""

    def __init__(
        self,
        base: Source,
        step: Callable[[Block], Block],
        columns: tuple[str, ...] | None = None,
        epsilon: Floats | None = None,
    ) -> None:
        self.base, self.step, self.columns = base, step, columns or base.columns
        self.stored, self.effort, self.remote = base.stored, base.effort, base.remote
        self.labels, self.named, self.rows = base.labels, base.named, base.rows
        self.repeatable, self.index = base.repeatable, base.index
        self.epsilon = base.epsilon if epsilon is None else epsilon

    def blocks(self) -> Iterator[Block]:
        return map(self.step, self.base.blocks())

    def fold(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], *, bulky: bool = False
    ) -> T:
        return self.base.fold(self._after_step(summarise), merge, bulky=bulky)

    def pilot(self, summarise: Callable[[Block], T], rows: int) -> T:
        return self.base.pilot(self._after_step(summarise), rows)

    def count_rows(self, up_to: int) -> int:
        return self.base.count_rows(up_to)

    def compact(self) -> Source:
        return Derived(self.base.compact(), self.step, self.columns, self.epsilon)

    def gather(self) -> Block:
        return self.step(self.base.gather())

    def apply(self, function: RowFunction, names: Sequence[str] | str) -> Data:
        return self.base.apply(self._after_step(function), names)

    def cells(self, name: str, at: Indices | None = None) -> list[Any]:
        return self.base.cells(name, at)

    def _after_step(self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        step = self.step  # not `self`, which would take the data along to a worker
        return lambda block: function(step(block))


class Held(Source):
    """Rows that were gathered from another source."""

    rows: int
    in_one_piece = True

    def __init__(self, block: Block, origin: Source) -> None:
        self.block, self.rows = block, len(block)
        self.columns, self.epsilon, self.named = origin.columns, origin.epsilon, origin.named

    def blocks(self) -> Iterator[Block]:
        return map(self.block.take, even_slices(self.rows, rows_per_block(len(self.columns))))

    def gather(self) -> Block:
        return self.block
