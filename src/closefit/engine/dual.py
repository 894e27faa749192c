"""More columns than rows: decompose the transpose, whose Gram matrix is only n × n.

It is also called the method of snapshots (Sirovich, 1987).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from closefit.runtime.threads import run_all
from closefit.sources.block import Block, rows_per_block, rows_to_repay
from closefit.sources.sampling import evenly_spaced
from closefit.sources.schema import Schema, default_names
from closefit.sources.slices import even_slices
from closefit.sources.source import (
    Merge,
    Source,
    Summarise,
    Traits,
    fold_blocks,
)
from closefit.types import EPSILON, Array, Floats, T
from .centroid import Centroid, centre
from .factor import Factor
from .refinement import refine
from .spectrum import COMPUTED_SLACK, ZERO, Request, Spectrum
from .vectors import column_norms, complete, nonzero


class _Transposed(Source):
    """The centred, scaled and weighted columns of a block, served as rows."""

    def __init__(self, block: Block, request: Request) -> None:
        self.block, self.request = block, request
        self.rows, self.schema = len(block.columns), Schema.unnamed(len(block))
        self.traits = Traits(self.rows)
        self.moments: dict[tuple[int, int | None], tuple[Centroid, Floats]] = {}
        # Strips stay in cache, unless it takes more columns to repay their n × n summary.
        step = max(rows_per_block(len(block)) // 4, rows_to_repay(len(block), 8) // 3)
        self.spans = list(even_slices(self.rows, step))

    def strip(self, span: slice) -> Array:
        """Some columns' values. Their centroid and norms are noted on the first visit."""
        block = self.block.select(span).dense()
        if (key := (span.start, span.step)) not in self.moments:
            centroid, values = centre(block)
            values = values if self.request.centred else block.weighted(block.floats())
            self.moments[key] = centroid, column_norms(values)
        elif self.request.centred:
            centroid = self.moments[key][0]
            values = block.weighted(block.minus(centroid.high, centroid.low))
        else:
            values = block.weighted(block.floats())
        if self.request.standardised:
            return values / nonzero(self.moments[key][1])
        return values

    def whole_moments(self) -> tuple[Centroid, Floats]:
        """The centroid and the norms of all columns, once every strip has been visited."""
        centroids, norms = zip(
            *(self.moments[span.start, span.step] for span in self.spans), strict=True
        )
        high, low = np.hstack([(centroid.high, centroid.low) for centroid in centroids])
        return replace(centroids[0], high=high, low=low), np.concatenate(norms)

    def _rows(self, span: slice) -> Block:
        return Block(self.strip(span).T, self.columns, range(self.rows)[span])

    def sample(self) -> Block:
        """A few of the rows, which show their size."""
        return self._rows(evenly_spaced(self.rows, 8))

    def blocks(self) -> Iterator[Block]:
        return map(self._rows, self.spans)

    def fold(self, summarise: Summarise[T], merge: Merge[T], *, bulky: bool = False) -> T:
        # One thread makes a strip and summarises it, while it is in that core's cache.
        return fold_blocks(
            iter(self.spans), lambda span: summarise(self._rows(span)), merge, bulky=bulky
        )


def dual_spectrum(block: Block, request: Request) -> Spectrum:
    """The spectrum of rows in memory, with as many vectors as are wanted or as there are rows."""
    whole_rows = block.complete()
    usable = whole_rows.without_zero_weights()
    if not len(usable):
        return Spectrum.unknown(*centre(block.dense()))
    transposed = _Transposed(usable, request)
    count = min(request.leading or len(usable), len(usable), transposed.rows)
    # Centring costs one dimension, which needs no refining to be known as zero.
    possible = len(usable) - request.centred
    inner = Request(
        centred=False,
        leading=min(count, possible),
        slack=COMPUTED_SLACK if request.centred or request.standardised else 1.0,
    )
    left = refine(transposed, inner, Spectrum.unknown(*centre(transposed.sample())))
    singular = _only(possible, left.singular)
    later = (rest := left.later) and (lambda: _only(possible, rest()))
    found = min(count, int(np.count_nonzero(singular)))
    weights = left.vectors[:found] / singular[:found, None]

    vectors = np.zeros((count, transposed.rows))

    def project(span: slice) -> None:
        np.matmul(weights, transposed.strip(span), out=vectors[:found, span])

    run_all(project, transposed.spans)
    if (sure := int(np.count_nonzero(100 * singular > singular[0]))) < found:
        _orthonormalise(vectors[:found], sure, transposed.spans)
    vectors[found:] = complete(vectors[:found], count)
    centroid, norms = transposed.whole_moments()
    centroid = replace(centroid, dropped=len(block) - len(whole_rows))
    return Spectrum(centroid, norms, request.units(norms), singular, vectors, "dual", later=later)


def _only(count: int, singular: Floats) -> Floats:
    return np.where(np.arange(len(singular)) < count, singular, 0.0)


def dual_of_factor(factor: Factor, request: Request) -> Spectrum:
    """The same from a summary, whose root stands in for the rows."""
    root = factor.root_for(request.centred)
    rows = Block(root, default_names(root.shape[1]), range(len(root)))
    if not len(root):
        return Spectrum.unknown(factor.centroid, root)
    spectrum = dual_spectrum(rows, request._replace(centred=False))
    # A small row of a root is no small measurement, but the rounding of the large ones.
    singular = np.where(spectrum.singular > ZERO * EPSILON * spectrum.size, spectrum.singular, 0.0)
    return replace(spectrum, centroid=factor.centroid, singular=singular)


def _orthonormalise(vectors: Floats, sure: int, spans: list[slice]) -> None:
    """Takes out of the vectors after the `sure` ones, in place, what rounding let in."""
    overlaps = vectors[sure:] @ vectors.T
    leak, own = overlaps[:, :sure], overlaps[:, sure:]
    inverse = np.linalg.inv(np.linalg.cholesky(own - leak @ leak.T))
    mixing = np.hstack([-inverse @ leak, inverse])

    def mix(span: slice) -> None:
        vectors[sure:, span] = mixing @ vectors[:, span]

    run_all(mix, spans)
