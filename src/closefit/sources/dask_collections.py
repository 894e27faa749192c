"""Dask arrays and data frames, whose rows stay on the workers. Summaries merge as a tree."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import accumulate, repeat
from operator import itemgetter
from typing import Any, NamedTuple, Self, cast

import numpy as np

from closefit.errors import needs_extra
from closefit.runtime.threads import merge_all
from closefit.types import Data, T
from .arrays import ArraySource, as_numbers, check_table
from .block import Block
from .columns import choose
from .pairing import Join, count_mismatch, paired
from .source import Merge, RowFunction, Source, Summarise, Traits, no_rows

with needs_extra("dask"):
    import dask
    import dask.array

_FAN_IN = 8
Opener = Callable[..., Source]


class DaskSource(Source):
    """Each part is some delayed pieces, which `opener` makes a source of on a worker."""

    def __init__(self, data: Data, open_piece: Opener) -> None:
        self.data, self.open_piece, self.opener = data, open_piece, open_piece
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
            example = open_piece(data._meta_nonempty)
            columns = example.columns
            self.opener = lambda frame: choose(open_piece(frame), columns)
            self.parts = [(piece,) for piece in data.to_delayed()]
        self.schema = replace(example.schema, index=None, numbers_as_text=())

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        """The rows are known once the parts' lengths are."""
        return Traits(None if self.lengths is None else sum(self.lengths), home="remote", cost=200)

    def _each(self, work: Callable[[Source, int], Any]) -> list[Any]:
        """The delayed work on each part and its first row's position, 0 while that is unknown."""
        task = dask.delayed(partial(_on_part, work, self.opener), traverse=False)
        starts = repeat(0) if self.lengths is None else accumulate(self.lengths, initial=0)
        return [task(start, *pieces) for start, pieces in zip(starts, self.parts, strict=False)]

    def count_rows(self, up_to: int = 0) -> int:
        if self.lengths is None:
            self.lengths = list(dask.compute(*self._each(lambda part, _: part.traits.rows)))
        return sum(self.lengths)

    def fold(self, summarise: Summarise[T], merge: Merge[T], *, bulky: bool = False) -> T:
        outcomes = self._each(partial(summarised, summarise=summarise, merge=merge))
        lengths = [outcome[1] for outcome in outcomes]
        total, *self.lengths = dask.compute(merged(outcomes, merge), *lengths)
        if total is None:
            raise no_rows()
        return cast(T, total)

    def pilot(self, summarise: Summarise[T], rows: int) -> T:
        def look(part: Source, start: int) -> T | None:
            if not part.traits.rows:
                return None
            return part.pilot(lambda block: summarise(block.numbered_from(start)), rows)

        for task in self._each(look):
            if (summary := task.compute()) is not None:
                return cast(T, summary)
        raise no_rows()

    def blocks(self) -> Iterator[Block]:
        """Brings the rows to the client, for the methods that need them there."""
        start = 0
        for pieces in self.parts:
            part = self.opener(*dask.compute(*pieces))
            yield from (block.numbered_from(start) for block in part.blocks())
            start += part.traits.rows or 0

    def apply(self, function: RowFunction, names: Sequence[str] | str) -> Data:
        def on_part(part: Source, start: int) -> Data:
            return part.apply(lambda block: function(block.numbered_from(start)), names)

        results = self._each(on_part)
        if not isinstance(self.data, dask.array.Array):
            from dask.dataframe import from_delayed

            divisions = self.data.divisions if self.data.known_divisions else None
            return from_delayed(results, on_part(self.opener(self.data._meta), 0), divisions)
        width = () if isinstance(names, str) else (len(names),)
        lengths: Sequence[float] = self.lengths or [math.nan] * len(results)
        chunks = [
            dask.array.from_delayed(result, (rows, *width), float)
            for result, rows in zip(results, lengths, strict=True)
        ]
        return dask.array.concatenate(chunks, allow_unknown_chunksizes=True)

    def carrying(self, names: Sequence[str]) -> Self:
        self.count_rows()  # labels name rows, so each part must know where it starts
        return self._then(lambda part: part.carrying(names))

    def select(self, positions: Sequence[int]) -> Self:
        selected = self._then(lambda part: part.select(positions))
        selected.schema = self.schema.select(positions)
        return selected

    def _then(self, change: Callable[[Source], Source]) -> Self:
        changed, opener = copy(self), self.opener
        changed.opener = lambda *pieces: change(opener(*pieces))
        return changed


@paired.register
def _(source: DaskSource, partner: Source, what: str, join: Join) -> Source:
    """Each part's worker gets the same rows of `partner`, and only those."""
    values = partner.data if isinstance(partner, DaskSource) else partner.gather().floats()
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    values = dask.array.asarray(values)
    values = values.copy().compute_chunk_sizes() if math.isnan(values.shape[0]) else values
    if len(values) != source.count_rows():
        raise count_mismatch(len(values), what, source.count_rows())
    shares = values.rechunk((tuple(source.lengths or ()), -1)).to_delayed().ravel()
    both, opener, open_piece = copy(source), source.opener, source.open_piece
    both.parts = [(*pieces, own) for pieces, own in zip(source.parts, shares, strict=True)]
    both.opener = lambda *pieces: paired(opener(*pieces[:-1]), open_piece(pieces[-1]), what, join)
    return both


def _on_part(work: Callable[[Source, int], T], opener: Opener, start: int, *pieces: Data) -> T:
    return work(opener(*pieces), start)


class Outcome(NamedTuple):
    """What a worker learned of one part. The summary is None if it has no row."""

    summary: Any
    rows: int
    remarks: list[str]


def summarised(part: Source, start: int, summarise: Summarise[T], merge: Merge[T]) -> Outcome:
    """Runs on a worker, whose threads are Dask's to use."""
    sizes = []

    def of_block(block: Block) -> T:
        sizes.append(len(block))
        return summarise(block.numbered_from(start))

    return Outcome(merge_all(merge, map(of_block, part.blocks())), sum(sizes), [])


def merged(outcomes: list[Any], merge: Merge[T]) -> Any:
    """The delayed merge of delayed outcomes, in their order."""

    def merge_some(*summaries: T | None) -> T | None:
        return merge_all(merge, (summary for summary in summaries if summary is not None))

    level = [dask.delayed(itemgetter(0))(outcome) for outcome in outcomes]
    while len(level) > 1:
        level = [
            dask.delayed(merge_some)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
        ]
    return level[0]
