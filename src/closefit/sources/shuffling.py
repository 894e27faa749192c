"""Rows in random order, for a learner's epochs."""

from collections.abc import Iterator

import numpy as np

from closefit.runtime.threads import in_parallel
from .block import Block, rows_per_block, stack
from .source import Derived, Source

_BUFFER_VALUES = 2**23  # 64 MB


def shuffled(source: Source, rng: np.random.Generator) -> Iterator[Block]:
    """The rows in random order: all of them for an array, and a buffer at a time otherwise."""
    if isinstance(source, Derived):  # its step may copy, so it is applied to one block at a time
        yield from map(source.step, shuffled(source.base, rng))
    elif source.traits.home == "array":
        yield from _in_random_order(source.gather(), rng)
    else:
        for buffer in _buffers(source):
            yield from _in_random_order(buffer, rng)
            del buffer  # or it would stay in memory while the next is filled


def _buffers(source: Source) -> Iterator[Block]:
    held: list[Block] = []
    for block in source.blocks():
        held.append(block)
        if sum(map(len, held)) * len(source.columns) >= _BUFFER_VALUES:
            yield stack(held)
            held = []
    if held:
        yield stack(held)


def _in_random_order(block: Block, rng: np.random.Generator) -> Iterator[Block]:
    order = rng.permutation(len(block))
    most = rows_per_block(len(block.columns)) // 2
    return in_parallel(block.take, np.array_split(order, len(order) // most + 1))
