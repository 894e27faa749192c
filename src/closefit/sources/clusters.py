"""Dask arrays and data frames. Workers summarise their parts, and merge them as a tree."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from closefit.errors import needs_extra
from closefit.sources.arrays import ArraySource, as_numbers, check_table
from closefit.sources.block import Block
from closefit.sources.columns import choose
from closefit.sources.pairing import Join, count_mismatch, paired
from closefit.sources.source import RowFunction, Source, no_rows
from closefit.sources.threads import merge_all
from closefit.types import Data

with needs_extra("dask"):
    import dask
    import dask.array

T = TypeVar("T")

_FAN_IN = 8


class Outcome(NamedTuple):
    """What a worker learned of one part. The summary is None if it has no row."""

    summary: Any
    rows: int
    remarks: list[str]


def summarised(
    part: Source, start: int, summarise: Callable[[Block], T], merge: Callable[[T, T], T]
) -> Outcome:
    """Runs on a worker, whose threads are Dask's to use."""
    sizes = []

    def of_block(block: Block) -> T:
        sizes.append(len(block))
        return summarise(_renumbered(block, start))

    return Outcome(merge_all(merge, map(of_block, part.blocks())), sum(sizes), [])


def merged(outcomes: list[Any], merge: Callable[[T, T], T]) -> Any:
    """The delayed merge of delayed outcomes, in their order."""

    def merge_some(*summaries: T | None) -> T | None:
        return merge_all(merge, (summary for summary in summaries if summary is not None))

    level = [dask.delayed(itemgetter(0))(outcome) for outcome in outcomes]
    while len(level) > 1:
        level = [
            dask.delayed(merge_some)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
        ]
    return level[0]


def _renumbered(block: Block, start: int) -> Block:
    numbers = block.numbers
    if isinstance(numbers, range):
        return replace(
            block, numbers=range(start + numbers.start, start + numbers.stop, numbers.step)
        )
    return replace(block, numbers=start + numbers)


def _open_part(part: Data) -> Source:
    from closefit.sources import open_source

    return open_source(part)


class DaskSource(Source):
    """Each part is some delayed pieces, which `opener` makes a source of on a worker."""

    remote = True
    effort = 200

    def __init__(self, data: Data) -> None:
        self.data, self.opener = data, _open_part
        self.lengths: list[int] | None = None
        if isinstance(data, dask.array.Array):
            check_table(data.shape)
            if math.isnan(data.shape[1]):
                data = data.copy().compute_chunk_sizes()
            data = data.rechunk({1: -1}) if data.numblocks[1] > 1 else data
            if not math.isnan(data.shape[0]):
                self.lengths = list(data.chunks[0])
            example: Source = ArraySource(as_numbers(np.empty((0, data.shape[1]), data.dtype)))
            self.parts = [(piece,) for piece in data.to_delayed().ravel()]
        else:
            example = _open_part(data._meta_nonempty)
            self.opener = partial(_by_name, example.columns)
            self.parts = [(piece,) for piece in data.to_delayed()]
        self.columns, self.labels = example.columns, example.labels
        self.named, self.grain = example.named, example.grain

    @property
    def rows(self) -> int | None:  # type: ignore[override]
        """The number of rows, once the parts' lengths are known."""
        return None if self.lengths is None else sum(self.lengths)

    def _each(self, work: Callable[[Source, int], Any]) -> list[Any]:
        """The delayed work on each part and its first row's position, 0 while that is unknown."""
        opener = self.opener
        task = dask.delayed(partial(_on_part, work, opener), traverse=False)
        starts = (
            [0] * len(self.parts) if self.lengths is None else accumulate(self.lengths, initial=0)
        )
        return [task(start, *pieces) for start, pieces in zip(starts, self.parts, strict=False)]

    def count_rows(self, up_to: int = 0) -> int:
        if self.lengths is None:
            self.lengths = list(dask.compute(*self._each(lambda part, _: part.rows)))
        return sum(self.lengths)

    def fold(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], *, bulky: bool = False
    ) -> T:
        outcomes = self._each(partial(summarised, summarise=summarise, merge=merge))
        total, *lengths = dask.compute(
            merged(outcomes, merge), *(outcome[1] for outcome in outcomes)
        )
        self.lengths = lengths
        if total is None:
            raise no_rows()
        return total  # type: ignore[no-any-return]

    def glance(self, summarise: Callable[[Block], T], rows: int) -> T:
        def look(part: Source, start: int) -> T | None:
            return (
                part.glance(lambda block: summarise(_renumbered(block, start)), rows)
                if part.rows
                else None
            )

        for task in self._each(look):
            if (summary := task.compute()) is not None:
                return summary  # type: ignore[no-any-return]
        raise no_rows()

    def blocks(self) -> Iterator[Block]:
        """Brings the rows to the client, for the methods that need them there."""
        start = 0
        for pieces in self.parts:
            part = self.opener(*dask.compute(*pieces))
            yield from (_renumbered(block, start) for block in part.blocks())
            start += part.rows or 0

    def apply(self, function: RowFunction, names: Sequence[str] | str) -> Data:
        results = self._each(
            lambda part, start: part.apply(lambda b: function(_renumbered(b, start)), names)
        )
        if not isinstance(self.data, dask.array.Array):
            from dask.dataframe import from_delayed

            meta = self.opener(self.data._meta).apply(function, names)
            return from_delayed(
                results, meta, self.data.divisions if self.data.known_divisions else None
            )
        width = () if isinstance(names, str) else (len(names),)
        lengths: Sequence[float] = self.lengths or [math.nan] * len(results)
        chunks = [
            dask.array.from_delayed(r, (n, *width), float)
            for r, n in zip(results, lengths, strict=True)
        ]
        return dask.array.concatenate(chunks, allow_unknown_chunksizes=True)

    def select(self, positions: Sequence[int]) -> Self:
        selected, opener = copy(self), self.opener
        selected.opener = lambda *pieces: opener(*pieces).select(positions)
        selected.columns = tuple(self.columns[j] for j in positions)
        selected.grain = self.grain[list(positions)]
        return selected

    def paired_with(self, partner: Source, what: str, join: Join) -> Self:
        """The source with the same rows of `partner` sent to each part's worker."""
        values = partner.data if isinstance(partner, DaskSource) else partner.gather().floats()
        if hasattr(values, "to_dask_array"):
            values = values.to_dask_array(lengths=True)
        values = dask.array.asarray(values)
        values = values.copy().compute_chunk_sizes() if math.isnan(values.shape[0]) else values
        if len(values) != self.count_rows():
            raise count_mismatch(len(values), what, self.count_rows())
        values = (values if values.ndim == 2 else values[:, None]).rechunk(
            (tuple(self.lengths or ()), -1)
        )
        both, opener = copy(self), self.opener
        both.parts = [
            (*pieces, own)
            for pieces, own in zip(self.parts, values.to_delayed().ravel(), strict=True)
        ]
        both.opener = lambda *pieces: paired(
            opener(*pieces[:-1]), _open_part(pieces[-1]), what, join
        )
        return both


def _on_part(
    work: Callable[[Source, int], T], opener: Callable[..., Source], start: int, *pieces: Data
) -> T:
    return work(opener(*pieces), start)


def _by_name(columns: tuple[str, ...], frame: Data) -> Source:
    return choose(_open_part(frame), columns)
