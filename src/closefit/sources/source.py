"""What every kind of data becomes: named columns, and blocks of rows to fold over."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from closefit.errors import ClosefitError, check_columns
from closefit.runtime.memory import require_memory
from closefit.runtime.threads import in_parallel, merge_all, run_all
from closefit.types import EPSILON, Array, Data, Floats, T
from .affine import Affine
from .block import Block, rows_per_block, stack
from .embeddings import entries_of, vector_in
from .roles import EMPTY, SET_ASIDE, left_out_columns, row_name_rank
from .sampling import evenly_spaced
from .slices import even_slices

B = TypeVar("B")

RowFunction = Callable[[Block], Array]
"""Gives one row of results, or one number, for each row of a block."""
Summarise = Callable[[Block], T]
Merge = Callable[[T, T], T]
Step = Callable[[Block], Block]


class RowOutput(NamedTuple):
    """What a result has to say of each row."""

    columns: Sequence[str]
    """Those that it reads."""
    function: RowFunction
    names: Sequence[str] | str
    """Those that it gives: a string, for one number per row."""
    compact: bool = False
    """Whether the function takes sparse blocks too."""
    single: RowFunction | None = None
    """The same function in float32, if it has such a form."""
    flag: str = ""
    """If the last column is 1 or 0, what a 1 says of a row."""
    whole: Sequence[str] = ()
    """The columns that files hold as integers."""
    vector: bool = False
    """Whether a column of vectors gives a column of vectors."""

    def names_for(self, columns: Sequence[str]) -> Sequence[str] | str:
        """`names`, or the entries of a vector if the columns that were read are those of one."""
        stem = self.vector and vector_in(columns)
        return entries_of(stem, len(self.names)) if stem else self.names

    @classmethod
    def of(
        cls,
        columns: Sequence[str],
        affine: Affine,
        names: Sequence[str] | str,
        vector: bool = False,
    ) -> Self:
        return cls(columns, affine, names, True, affine.single, vector=vector)

    @classmethod
    def there_and_back(cls, columns: Sequence[str], there: Affine, back: Affine) -> Self:
        """Each row's projection on a flat, by way of its coordinates in it."""

        def both(there: Affine, back: Affine, block: Block) -> Array:
            kind = Block if block.sparse else type(block)
            return back(kind(there(block), default_names(len(back.matrix)), block.numbers))

        single = there.single and back.single and partial(both, there.single, back.single)
        return cls(columns, partial(both, there, back), columns, True, single, vector=True)

    def at(self, schema: "Schema", dtype: Any = None) -> tuple[RowFunction, Any]:
        """The function for such rows, and the dtype of its results: by default, theirs."""
        if dtype is None:
            is_single = self.single and schema.epsilon.size and schema.epsilon.min() > EPSILON
            dtype = np.float32 if is_single else np.float64
        return self.single or self.function if dtype is np.float32 else self.function, dtype


@lru_cache(maxsize=8)
def default_names(count: int, prefix: str = "x") -> tuple[str, ...]:
    """x1, x2, …"""
    return tuple(f"{prefix}{j}" for j in range(1, count + 1))


def no_rows() -> ClosefitError:
    return ClosefitError("the data has no rows. Pass one row per point; an iterator is read once.")


def fold_blocks(
    blocks: Iterator[B], summarise: Callable[[B], T], merge: Merge[T], *, bulky: bool
) -> T:
    """`Source.fold` for blocks in this process."""
    if bulky:
        total = merge_all(merge, map(summarise, blocks))
    else:
        with closing(in_parallel(summarise, blocks)) as parts:
            total = merge_all(merge, parts)
    if total is None:
        raise no_rows()
    return total


@dataclass(frozen=True)
class Schema:
    """What a source's columns are."""

    columns: tuple[str, ...]
    epsilon: Floats
    """The storage epsilon: the relative spacing of each column's values, 0 for whole numbers."""
    labels: tuple[str, ...] = ()
    """The other columns, which hold text or dates."""
    named: bool = True
    """False where the column names are ours, not the user's."""
    index: Any = None
    """pandas' labels for the rows."""
    guessed: Mapping[str, str] = field(default_factory=dict)
    """The numeric columns that take part only if asked for, and what each seems to be."""
    may_have_codes: frozenset[str] = frozenset()
    """The columns of a file in which a 999 has not been vouched for."""
    reading: Callable[[], Sequence[str]] = tuple
    """Gives sentences on what a reader guessed, and on what its last pass left out."""

    @property
    def all_labels(self) -> tuple[str, ...]:
        """The columns that can name or group the rows."""
        return (*self.labels, *(name for name, why in self.guessed.items() if why != EMPTY))

    @property
    def row_labels(self) -> tuple[str, ...]:
        """The same, without measurements that were only set aside."""
        return tuple(name for name in self.all_labels if self.guessed.get(name) not in SET_ASIDE)

    @property
    def row_name(self) -> str | None:
        """The label by which to call a row: an id, or else the first."""
        return max(self.row_labels, key=row_name_rank, default=None)

    def notes(self) -> tuple[str, ...]:
        """What a result keeps, once the rows have been read."""
        return (*self.reading(), *left_out_columns(self.guessed))

    @classmethod
    def unnamed(cls, width: int, epsilon: float = 0.0) -> Self:
        """That of an array."""
        return cls(default_names(width), np.full(width, epsilon), named=False)

    def with_names(self, names: Iterable[object]) -> Self:
        """An array's, with the names that its container has, if they are distinct."""
        columns = tuple(map(str, names))
        return (
            replace(self, columns=columns, named=True)
            if len(set(columns)) == len(self.columns)
            else self
        )

    def select(self, positions: Sequence[int]) -> Self:
        names, epsilon = tuple(self.columns[j] for j in positions), self.epsilon[list(positions)]
        chosen = set(names) if self.guessed else ()
        guessed = {name: why for name, why in self.guessed.items() if name not in chosen}
        return replace(self, columns=names, epsilon=epsilon, guessed=guessed)


@dataclass(frozen=True)
class Traits:
    """How a source's rows can be had, which is all that the selector goes by."""

    rows: int | None = None
    """Their number, where that is known without reading them."""
    repeatable: bool = True
    """Whether they can be read more than once."""
    home: Literal["array", "local", "remote"] = "local"
    """In one array, within this process's reach, or on a device or a cluster and to stay there."""
    stored: int | None = None
    """The number of values stored, if the data is sparse."""
    cost: int = 0
    """Of fetching one value on each pass, in floating point operations."""


class Source(ABC):
    """Rows of numbers, wherever they live. Only `blocks` has to be written for a new kind."""

    schema: Schema
    traits: Traits

    @property
    def columns(self) -> tuple[str, ...]:
        return self.schema.columns

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The rows, in order."""

    def fold(self, summarise: Summarise[T], merge: Merge[T], *, bulky: bool = False) -> T:
        """Summarises every block and merges the summaries, always in the same order.

        With `bulky` summaries the blocks take turns, and BLAS gets the threads.
        """
        return fold_blocks(self.blocks(), summarise, merge, bulky=bulky)

    def pilot(self, summarise: Summarise[T], rows: int) -> T:
        """Summarises a few rows that are cheap to reach. For repeatable sources."""
        for block in self.blocks():
            return summarise(block.take(evenly_spaced(len(block), rows)))
        raise no_rows()

    def count_rows(self, up_to: int) -> int:
        """The number of rows. If that takes reading them, it stops once there are `up_to`."""
        if self.traits.rows is not None:
            return self.traits.rows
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
        require_room(self)
        if blocks := list(self.blocks()):
            return stack(blocks)
        raise no_rows()

    def apply(
        self, function: RowFunction, names: Sequence[str] | str, dtype: Any = np.float64
    ) -> Data:
        """The function's results for all rows, held as the user holds the rows.

        `names` is a string where the function gives one number per row.
        """
        width = () if isinstance(names, str) else (len(names),)
        if self.traits.rows is None:
            return np.concatenate(
                [np.empty((0, *width)), *in_parallel(function, self.blocks())], dtype=dtype
            )
        results = np.empty((self.traits.rows, *width), dtype)

        def fill(block: Block) -> None:
            results[block.index] = function(block)

        run_all(fill, self.blocks())
        return results

    def carrying(self, names: Sequence[str]) -> "Source":
        """The source with these columns' cells as the `labels` of every block."""
        if not names:
            return self
        check_columns(names, self.columns)
        at = list(map(self.columns.index, names))

        def step(block: Block) -> Block:
            return replace(block, labels=tuple(block.select([j]).dense().values[:, 0] for j in at))

        return Derived(self, step)

    def select(self, positions: Sequence[int]) -> "Source":
        run = range(min(positions), max(positions) + 1)
        # Neighbouring columns are a view, where others would be a copy.
        picked = slice(run.start, run.stop) if list(positions) == list(run) else positions
        return Derived(self, lambda block: block.select(picked), self.schema.select(positions))


class Derived(Source):
    """A source whose blocks pass through one more step, wherever they are worked on."""

    def __init__(self, base: Source, step: Step, schema: Schema | None = None) -> None:
        self.base, self.step, self.schema = base, step, schema or base.schema

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return self.base.traits

    def blocks(self) -> Iterator[Block]:
        return map(self.step, self.base.blocks())

    def fold(self, summarise: Summarise[T], merge: Merge[T], *, bulky: bool = False) -> T:
        return self.base.fold(self._after_step(summarise), merge, bulky=bulky)

    def pilot(self, summarise: Summarise[T], rows: int) -> T:
        return self.base.pilot(self._after_step(summarise), rows)

    def count_rows(self, up_to: int) -> int:
        return self.base.count_rows(up_to)

    def compact(self) -> Source:
        return Derived(self.base.compact(), self.step, self.schema)

    def gather(self) -> Block:
        return self.step(self.base.gather())

    def apply(
        self, function: RowFunction, names: Sequence[str] | str, dtype: Any = np.float64
    ) -> Data:
        return self.base.apply(self._after_step(function), names, dtype)

    def carrying(self, names: Sequence[str]) -> Source:
        return Derived(self.base.carrying(names), self.step, self.schema)

    def _after_step(self, function: Summarise[T]) -> Summarise[T]:
        step = self.step  # not `self`, which would take the data along to a worker
        return lambda block: function(step(block))


class Sliced(Source):
    """Rows of which any slice can be had."""

    rows: int

    @abstractmethod
    def block(self, rows: slice) -> Block: ...

    def blocks(self) -> Iterator[Block]:
        return map(self.block, even_slices(self.rows, rows_per_block(len(self.columns))))

    def pilot(self, summarise: Summarise[T], rows: int) -> T:
        return summarise(self.block(evenly_spaced(self.rows, rows)))

    def gather(self) -> Block:
        return self.block(slice(None))


class Held(Sliced):
    """Rows that were gathered from another source."""

    def __init__(self, source: Source, held: Block) -> None:
        self.held, self.rows = held, len(held)
        self.schema, self.traits = source.schema, Traits(len(held), home="array")

    def block(self, rows: slice) -> Block:
        return self.held.take(rows)

    pilot = Source.pilot


def require_room(source: Source) -> None:
    """Refuses to gather rows that are known to be too many."""
    rows, width = source.traits.rows or 0, len(source.columns)
    require_memory(2 * rows * width, f"holding all {rows:,} × {width:,} values")
