"""Iterators of row blocks, which can be read once."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Self

import numpy as np

from closefit.errors import ClosefitError
from .block import Block, as_list, rows_per_block, stack
from .columns import match
from .roles import EMPTY
from .source import Source, Traits, no_rows


class StreamSource(Source):
    """Blocks of any size, regrouped so that one-row blocks cost no accuracy."""

    traits = Traits(repeatable=False)

    def __init__(self, pieces: Iterator[Source]) -> None:
        self._pieces, self._carried = pieces, list[str]()
        first = next(pieces, None)
        if first is None:
            raise no_rows()
        guessed = {name: why for name, why in first.schema.guessed.items() if why != EMPTY}
        self._first, self.schema = first, replace(first.schema, index=None, guessed=guessed)

    def carrying(self, names: Sequence[str]) -> Self:
        other = copy(self)
        other._carried = list(names)
        return other

    def blocks(self) -> Iterator[Block]:
        held: list[Block] = []
        start, stop, enough = 0, 0, rows_per_block(len(self.columns)) // 2
        for number, piece in enumerate(chain([self._first], self._pieces)):
            for block in self._matched(piece, number).blocks():
                # A copy, because a producer may fill the same buffer again.
                numbers = range(stop, stop + len(block))
                values, labels = np.array(block.values), map(as_list, block.labels)
                cells = tuple(np.fromiter(label, object) for label in labels)
                held.append(Block(values, self.columns, numbers, low=block.low, labels=cells))
                stop = numbers.stop
                if stop - start >= enough or len(held) == 4096:
                    yield replace(stack(held), numbers=range(start, stop))
                    held, start = [], stop
        if held:
            yield replace(stack(held), numbers=range(start, stop))

    def _matched(self, piece: Source, number: int) -> Source:
        try:
            return match(piece, self.columns).carrying(self._carried)
        except ClosefitError as error:
            raise ClosefitError(f"block {number} differs from the first block: {error}") from None
