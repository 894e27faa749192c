"""Rows in random order, for a learner's epochs."""

from collections.abc import Iterator

import numpy as np

from closefit.runtime.threads import in_parallel
from .block import Block, rows_per_block, stack
from .source import Derived, Source

_SHUFFLED_VALUES = 2**23


def shuffled(source: Source, rng: np.random.Generator) -> Iterator[Block]:
    """The rows in random order: all of them for an array, and 64 MB at a time otherwise."""
    if isinstance(source, Derived):  # the step may copy, so it waits for each block
        yield from map(source.step, shuffled(source.base, rng))
        return
    step = rows_per_block(len(source.columns)) // 2

    def in_random_order(block: Block) -> Iterator[Block]:
        order = rng.permutation(len(block))
        return in_parallel(block.take, np.array_split(order, len(order) // step + 1))

    if source.traits.home == "array":
        yield from in_random_order(source.gather())
        return
    held: list[Block] = []
    for block in source.blocks():
        held.append(block)
        if sum(map(len, held)) * len(source.columns) >= _SHUFFLED_VALUES:
            yield from in_random_order(stack(held))
            held = []
    if held:
        yield from in_random_order(stack(held))
