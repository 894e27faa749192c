"""A sample and the most extreme rows of a calibration that is too tall to hold, from one pass."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from closefit.engine import Assign, Factor, blas_for
from closefit.engine.gram.groups import merge_groups, summarise_groups
from closefit.sources import Affine, Block, Held, Source, host, stack
from closefit.sources.head import HELD_ROWS
from closefit.sources.sampling import sample_with_extremes
from closefit.types import Floats, Indices

MOST_NAMED = 100  # odd rows of each kind, which keeps the result small
TYPICAL_ROWS = HELD_ROWS // 2  # 2,500 give a standard deviation to 1/√5000, or 1.4%


@dataclass(frozen=True)
class Surveyor:
    """Picks a sample of rows, with those whose leverage or error is largest."""

    scores_and_errors: Affine
    k: int  # the number of scores

    @classmethod
    def of(cls, directions: Floats, coefficients: Floats, origin: tuple[Floats, Floats]) -> Self:
        """For (m, k) directions that give the scores, and (m, q) coefficients."""
        k, responses = directions.shape[1], coefficients.shape[1]
        from_x = [directions, -coefficients]
        from_y = [np.zeros((responses, k)), np.eye(responses)]
        return cls(Affine(np.block([from_x, from_y]), origin), k)

    def survey(self, source: Source, rows: int) -> Block:
        """The survey of a source that has so many rows."""

        def merged(first: Block, second: Block) -> Block:
            return self.thinned(stack([first, second]))

        return source.fold(lambda block: self.offered(block, rows), merged)

    def offered(self, block: Block, rows: int) -> Block:
        """A block's share of the survey of so many rows, and some to spare."""
        share = TYPICAL_ROWS * len(block) // rows
        return self._picked(block, min(share + MOST_NAMED, TYPICAL_ROWS))

    def thinned(self, offers: Block) -> Block:
        """The rows that blocks have offered, or the survey of those if they are too many."""
        if len(offers) > HELD_ROWS:
            return self._picked(offers, TYPICAL_ROWS)
        return offers

    def _picked(self, block: Block, wanted: int) -> Block:
        scores, errors = np.split(host(self.scores_and_errors(block)), [self.k], axis=1)
        sizes = np.empty((len(block), 1 + errors.shape[1]), order="F")  # to be searched by column
        sizes[:, 0] = np.square(scores, order="F").sum(axis=1)
        np.abs(errors, out=sizes[:, 1:])
        if block.weights is not None:
            sizes[:, 1:] *= np.sqrt(block.observation_weights())[:, None]
            sizes[block.weights == 0] = np.nan  # which is never picked
        return sample_with_extremes(block, wanted, sizes, MOST_NAMED).usable()


class Sifted(NamedTuple):
    """A stream that has passed. Its survey is in no summary, so those rows can yet be left out."""

    summaries: dict[Hashable, Factor]  # of the other rows, by fold
    survey: Block

    @classmethod
    def of(cls, stream: Source, surveyor: Surveyor, assign: Assign) -> Self:
        sieve = _Sieve(stream, surveyor)
        with blas_for(len(stream.columns)):
            summaries = summarise_groups(sieve, assign, Factor.of)
        return cls(summaries, stack(sieve.held))

    def factors(self, rows: Held, assign: Assign) -> list[Factor]:
        """The factor of each fold, with these rows of the survey in it."""
        return list(
            merge_groups(self.summaries, summarise_groups(rows, assign, Factor.of)).values()
        )


class _Sieve(Source):
    """A stream less the rows of its survey. A row that drops out of the survey comes late."""

    def __init__(self, stream: Source, surveyor: Surveyor) -> None:
        self.schema = stream.schema
        self.traits = stream.traits
        self.held: list[Block] = []
        self._stream = stream
        self._surveyor = surveyor

    def blocks(self) -> Iterator[Block]:
        for block in filter(len, self._stream.blocks()):
            offered = self._surveyor.offered(block, rows=int(block.numbers[-1]) + 1)
            yield less_rows(block, offered.positions)
            self.held.append(offered)
            if sum(map(len, self.held)) > HELD_ROWS:
                waiting = stack(self.held)
                self.held = [self._surveyor.thinned(waiting)]
                yield less_rows(waiting, self.held[0].positions)


def less_rows(block: Block, positions: Indices) -> Block:
    """The block without the rows at these positions in the whole data."""
    is_unwanted = np.isin(block.positions, positions)
    if not is_unwanted.any():
        return block
    return block.take(~is_unwanted)
