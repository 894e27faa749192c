"""The first rows of a source, which are looked at before the rest is summarised."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from closefit.runtime.memory import require_room_for_summary
from .block import Block, stack
from .source import Source, no_rows

_HELD_ROWS = 5000


class Head(NamedTuple):
    rows: Block
    """Those of them that have no gap and no weight of 0."""
    dropped: int
    rest: Source | None
    """The source from its start, if it has more rows."""


class _Resumed(Source):
    """A stream with the blocks that were taken from it put back."""

    def __init__(self, stream: Source, blocks: Iterator[Block]) -> None:
        self.schema, self.traits, self._blocks = stream.schema, stream.traits, blocks

    def blocks(self) -> Iterator[Block]:
        return self._blocks


def head_of(source: Source) -> Head:
    """All rows, where they are few or take no more room than the summaries of folds would."""
    width = len(source.columns)
    most = max(_HELD_ROWS, 3 * width)
    require_room_for_summary(min(source.traits.rows or 0, most), width)
    rows = source.traits.rows if source.traits.repeatable else None
    blocks: Callable[[], Iterator[Block]] = source.blocks
    if source.traits.home == "remote":
        if source.count_rows(most + 1) > most:
            return Head(source.pilot(partial(_first_usable, count=most), 2**62), 0, source)
        blocks = partial(iter, [source.fold(lambda b: b.dense(), lambda a, b: stack([a, b]))])
    elif rows and rows <= most:
        blocks = partial(iter, [source.gather()])
    taken, usable, count, dropped = [], [], 0, 0
    for block in (remaining := blocks()):
        taken += [] if source.traits.repeatable else [block]
        for part in block.cut(most + 1):
            counted_rows = part.dense().without_zero_weights()
            usable.append(counted_rows.complete())
            count, dropped = count + len(usable[-1]), dropped + len(counted_rows) - len(usable[-1])
            if count > most:
                rest = (
                    source
                    if source.traits.repeatable
                    else _Resumed(source, chain(taken, remaining))
                )
                return Head(stack(usable).take(slice(most)), dropped, rest)
    if not usable:
        raise no_rows()
    return Head(stack(usable), dropped, None)


def _first_usable(block: Block, count: int) -> Block:
    return block.take(slice(count)).usable()
