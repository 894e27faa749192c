"""A fold on Dask's workers: each summarises its parts, and they merge the summaries as a tree."""

from operator import itemgetter
from typing import Any, NamedTuple

from closefit.errors import needs_extra
from closefit.runtime.threads import merge_all
from closefit.types import T
from .block import Block
from .source import Merge, Source, Summarise

with needs_extra("dask"):
    import dask


_FAN_IN = 8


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
