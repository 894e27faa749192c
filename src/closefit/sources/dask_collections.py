"""Dask arrays and data frames, whose rows stay on the workers. Summaries merge as a tree."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, repeat
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple, Self, cast

import numpy as np

from closefit.errors import ClosefitError, needs_extra
from closefit.runtime.threads import merge_all
from closefit.types import Data, T
from .arrays import ArraySource, as_numbers, check_table
from .block import Block
from .pairing import Join, count_mismatch, paired
from .roles import SAMPLE_ROWS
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
            self.parts = _parts_of(data)
        else:
            example = _example_of(data)
            self.opener, self.parts = example.like, _parts_of(data)
        self.schema = replace(example.schema, index=None)

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        """The rows are known once the parts' lengths are."""
        return Traits(None if self.lengths is None else sum(self.lengths), home="remote", cost=200)

    @cached_property
    def shuffles(self) -> set[object]:
        """The shuffles that the rows come through, each of which may order them anew."""
        return _shuffles_in(self.parts[0][0])

    def as_array(self) -> Any:
        """The values, from the same tasks as the parts."""
        self.count_rows()
        parts = self._each(lambda part, _: part.gather().floats())
        return _concatenated(parts, self.lengths, (len(self.columns),))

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

    def apply(
        self, function: RowFunction, names: Sequence[str] | str, dtype: Any = np.float64
    ) -> Data:
        def on_part(part: Source, start: int) -> Data:
            return part.apply(lambda block: function(block.numbered_from(start)), names, dtype)

        results = self._each(on_part)
        if not isinstance(self.data, dask.array.Array):
            from dask.dataframe import from_delayed

            divisions = self.data.divisions if self.data.known_divisions else None
            with dask.config.set({"dataframe.convert-string": False}):  # which would spoil vectors
                return from_delayed(results, on_part(self.opener(self.data._meta), 0), divisions)
        return _concatenated(
            results, self.lengths, () if isinstance(names, str) else (len(names),), dtype
        )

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
    if source.shuffles != getattr(partner, "shuffles", set()):
        raise ClosefitError(
            f"the rows come out of a shuffle in no fixed order, so these {what} cannot be paired "
            "with them. Make them a column of the same frame, and give its name."
        )
    values = partner.as_array() if isinstance(partner, DaskSource) else partner.gather().floats()
    values = dask.array.asarray(values)
    if len(values) != source.count_rows():
        raise count_mismatch(len(values), what, source.count_rows())
    values = values.rechunk((tuple(source.lengths or ()), -1))
    shares = values.to_delayed(optimize_graph=not source.shuffles).ravel()
    both, opener, open_piece = copy(source), source.opener, source.open_piece
    both.parts = [(*pieces, own) for pieces, own in zip(source.parts, shares, strict=True)]
    both.opener = lambda *pieces: paired(opener(*pieces[:-1]), open_piece(pieces[-1]), what, join)
    return both


def _example_of(frame: Data) -> Any:
    """A source of the first rows, which settles the columns' roles for all parts."""
    from .frames import FrameSource, Hints

    def first(rows: Data) -> Data:
        return rows.map_partitions(methodcaller("head", SAMPLE_ROWS), meta=rows._meta)

    def further(position: int) -> Data:
        return first(frame.iloc[:, [position]].dropna()).compute()

    for count in 1, 8:  # the first parts may be small, or empty
        head = first(frame).partitions[:count].compute()
        if len(head) >= SAMPLE_ROWS or count >= frame.npartitions:
            break
    example = FrameSource(head, Hints(further=further))
    example.hints = Hints()  # so that the frame does not travel to the workers
    return example


def _parts_of(data: Data) -> list[tuple[Any, ...]]:
    """Optimised, two selections from one shuffle would each get a shuffle of their own."""
    for optimised in True, False:
        parts = data.to_delayed(optimize_graph=optimised)
        parts = parts.ravel() if isinstance(parts, np.ndarray) else parts
        if not _shuffles_in(parts[0]):
            break
    return [(part,) for part in parts]


def _shuffles_in(part: Any) -> set[object]:
    names = {key[0] if isinstance(key, tuple) else key for key in part.dask}
    # The keys with "partition" are made up anew for each graph, and only lead to the others.
    return {n for n in map(str, names) if "shuffle" in n.lower() and "shuffle-partition" not in n}


def _concatenated(
    parts: list[Any], lengths: list[int] | None, width: tuple[int, ...], dtype: Any = float
) -> Any:
    rows: Sequence[float] = lengths or [math.nan] * len(parts)
    chunks = [
        dask.array.from_delayed(p, (n, *width), dtype) for p, n in zip(parts, rows, strict=True)
    ]
    return dask.array.concatenate(chunks, allow_unknown_chunksizes=True)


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
