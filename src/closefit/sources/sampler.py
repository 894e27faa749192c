"""A sample of all rows of a source, which costs no pass of its own."""

from functools import partial

from closefit.types import T
from .block import Block, stack
from .sampling import sample_among, sample_of, sampled
from .source import Derived, Merge, Source, Summarise


class Sampler(Derived):
    """A source that keeps a copy of some rows from the first pass that is made over it."""

    def __init__(self, base: Source, wanted: int) -> None:
        super().__init__(base, _unchanged)
        self._wanted = wanted
        self._kept: Block | None = None
        if base.traits.home == "array":
            self._kept = base.sample(wanted)

    @property
    def kept(self) -> Block:
        """The sample, with any missing values and weights of 0."""
        if self._kept is None:  # the rows were read in a compact form, or not at all
            return self.base.sample(self._wanted)
        return self._kept

    def fold(self, summarise: Summarise[T], merge: Merge[T], *, bulky: bool = False) -> T:
        if self._kept is not None:
            return self.base.fold(summarise, merge, bulky=bulky)
        wanted = self._wanted  # a closure over `self` would take the data along to a worker
        offered = partial(_offered, wanted=wanted, rows=self.traits.rows)

        def with_sample(block: Block) -> tuple[T, list[Block]]:
            return summarise(block), [offered(block)]

        def merged(a: tuple[T, list[Block]], b: tuple[T, list[Block]]) -> tuple[T, list[Block]]:
            parts = a[1] + b[1]
            if sum(map(len, parts)) > 2 * wanted:  # thinning copies, so it waits
                parts = [_thinned(parts, wanted)]
            return merge(a[0], b[0]), parts

        summary, parts = self.base.fold(with_sample, merged, bulky=bulky)
        self._kept = _thinned(parts, wanted)
        return summary

    def gather(self) -> Block:
        block = self.base.gather()
        if self._kept is None:
            self._kept = sampled(block, self._wanted).dense()
        return block

    def compact(self) -> Source:
        if self.traits.stored is None:
            return self
        return self.base.compact()


def _unchanged(block: Block) -> Block:
    return block


def _offered(block: Block, wanted: int, rows: int | None) -> Block:
    """A block's rows in the sample of all rows or, if their number is unknown, of those so far."""
    if not len(block):
        return block.dense()
    start = int(block.numbers[0])
    places = sample_of(rows or start + len(block), wanted) - start
    return block.take(places[(places >= 0) & (places < len(block))]).dense()


def _thinned(parts: list[Block], wanted: int) -> Block:
    block = stack(parts)
    if len(block) <= wanted:
        return block
    return block.take(sample_among(block.positions, wanted))
