"""What can be done only where the rows can be read again: shuffle them, and check the result."""

from collections.abc import Iterator

import numpy as np

from closefit.engine import Spectrum
from closefit.engine.dense import symmetric_svd
from closefit.engine.krylov.operator import GramOperator
from closefit.engine.vectors import nonzero
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, Source
from closefit.sources.block import rows_per_block, stack
from closefit.types import Floats

_SHUFFLED_VALUES = 2**23


def shuffled(source: Source, rng: np.random.Generator) -> Iterator[Block]:
    """The rows in random order: all of them for an array, and 64 MB at a time otherwise."""
    step = rows_per_block(len(source.columns)) // 2

    def in_random_order(block: Block) -> Iterator[Block]:
        order = rng.permutation(len(block))
        return in_parallel(block.take, np.array_split(order, len(order) // step + 1))

    if source.in_one_piece:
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


def surveyed(operator: GramOperator, frame: Floats, k: int) -> tuple[Spectrum, float]:
    """The best components within a frame, from one pass, and their likely angle from the truth."""
    products = operator.times(frame)[0]
    singular, rotation = symmetric_svd(products @ frame.T)
    vectors, values = rotation @ frame, singular**2
    residuals = (rotation @ products - values[:, None] * vectors)[:k]
    # What the frame lacks lies along components no larger than its own smallest.
    gaps = values[:k] - (values[-1] if len(values) > k else 0.0)
    live = values[:k] > 1e-14 * values[0]
    tangent = np.linalg.norm(residuals * (live / nonzero(gaps))[:, None], 2)
    spectrum = operator.spectrum(np.where(live, values[:k], 0.0), vectors[:k], "learned")
    return spectrum, float(np.arctan(tangent))
