"""The Gram matrix as something to multiply by, with no copy of the data and no m × m array."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np

from closefit.runtime.memory import aligned
from closefit.sources import Block, Source, host
from closefit.types import EPSILON, Array, Floats, Mask
from .. import tuning
from ..centroid import Centroid, centre, two_sum
from ..spectrum import Request, Route, Spectrum
from ..vectors import column_norms, norm
from . import SWEEP

_FAR = 100.0
"""A mean beyond this many standard deviations is taken out before the product, not after."""

Sums = tuple[Floats, Floats, Floats]
"""Per direction: the rows times their weighted scores; the scores' sum and sum of squares."""


@dataclass(frozen=True)
class GramOperator:
    """AᵀA / size², for A the centred, scaled and weighted rows, and `size` its Frobenius norm."""

    source: Source
    centroid: Centroid
    norms: Floats
    units: Floats
    size: float
    shift: Floats
    """The part of the mean that is taken out of the rows."""
    rest: Floats
    """The part that is taken out of the products."""

    @classmethod
    def of(cls, source: Source, request: Request) -> Self:
        """Takes one pass, for the means and the norms."""
        source = source.compact()
        centroid, norms, full = source.fold(Moments.of, Moments.plus)
        mean, root_weight = centroid.high * request.centred, np.sqrt(centroid.weight)
        if not request.centred:
            norms = np.hypot(norms, root_weight * centroid.high)
        units = request.units(norms)
        size = norm(norms / units)
        shift = mean * (full & (norms > 0) & (np.abs(mean) * root_weight > _FAR * norms))
        rest = mean - shift + centroid.low * request.centred
        return cls(source, centroid, norms, units, size, shift, rest)

    def times(self, vectors: Floats) -> tuple[Floats, Floats]:
        """In one pass: the product with each row v, and ‖Av‖² / size², which squares last."""
        # Constant columns add nothing, so their rounding errors are kept out too.
        scales = np.where(self.norms > 0, 1 / (self.units * (self.size or 1.0)), 0.0)
        directions = np.ascontiguousarray(vectors * scales)
        step = _Step(
            directions, (directions @ self.rest)[:, None], self.shift, self.centroid.dropped > 0
        )
        products, sums, squares = self.source.fold(step, _plus)
        return (products - np.outer(sums, self.rest)) * scales, squares

    def rounding(self, vectors: Floats) -> Floats:
        """How far one rounding of each value can move ‖Av‖ / size, for each row v."""
        sizes = np.hypot(self.norms, np.sqrt(self.centroid.weight) * self.rest * (self.norms > 0))
        sums: Floats = np.abs(vectors) @ (sizes / self.units / (self.size or 1.0))
        return EPSILON * sums

    def is_exhausted_by(self, values: Floats, vectors: Floats) -> bool:
        """Whether these components hold all of every column's variance, however small that is."""
        shares = np.square(self.norms / self.units / (self.size or 1.0))
        return bool((values @ np.square(vectors) >= (1 - 1e-4) * shares).all())

    def spectrum(
        self, values: Floats, vectors: Floats, route: Route, residual: float | None = None
    ) -> Spectrum:
        """The spectrum that some of the operator's eigenvalues and vectors make."""
        singular = np.sqrt(values) * self.size
        return Spectrum(self.centroid, self.norms, self.units, singular, vectors, route, residual)


def _plus(a: Sums, b: Sums) -> Sums:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@dataclass(frozen=True)
class _Step:
    """Both products of a block in one visit, so that it is fetched from memory once."""

    directions: Floats
    """As rows, and so are their scores."""
    offsets: Floats
    shift: Floats
    has_gaps: bool

    def __call__(self, block: Block) -> Sums:
        has_gaps = self.has_gaps or block.weights is not None  # a row of weight 0 is not counted
        if block.sparse:
            return self._swept(block.complete() if has_gaps else block)
        if _has_plain_rows(block):
            return self._swept(block)
        shifted = self.shift.any() or block.low is not None
        count, width = self.directions.shape
        directions, offsets = block.put(self.directions), block.put(self.offsets)
        total = np.zeros((count, width)), np.zeros(count), np.zeros(count)
        for tile in _tiles_of(block):
            tile = tile.complete() if has_gaps else tile
            rows = tile.minus(self.shift) if shifted else tile.floats()
            scores = directions @ rows.T - offsets
            total = _plus(total, _sums(_weighted(scores, tile) @ rows, scores, tile))
        return total

    def _swept(self, block: Block) -> Sums:
        """By a kernel."""
        if block.sparse:
            from .sparse_kernels import add_both_products as of_sparse

            data, columns, starts, weights = _compressed(block)
            data = data - self.shift[columns] if self.shift.any() else data
            add_both = partial(of_sparse, data, columns, starts, weights)
        else:
            from .dense_kernel import add_both_products

            weights = np.ones(len(block)) if block.weights is None else block.weights
            add_both = partial(add_both_products, block.values, self.shift, weights)
        (count, width), sweeps = self.directions.shape, []
        for first in range(0, count, SWEEP):
            taken, used = slice(first, first + SWEEP), slice(min(count - first, SWEEP))
            directions, scores, products = (
                aligned(n + 24, SWEEP)[:n] for n in (width, len(block), width)
            )
            directions[:, used], scores[:, used] = self.directions[taken].T, -self.offsets[taken].T
            add_both(directions, scores, products)
            sweeps.append((scores[:, used], products[:, used]))
        scores, products = map(np.hstack, zip(*sweeps, strict=True))
        return _sums(products.T, scores.T, block)


def _has_plain_rows(block: Block) -> bool:
    """Whether the kernel for dense rows can read them, and has enough to do."""
    values = block.values
    if not isinstance(values, np.ndarray) or block.low is not None or len(block) < 24:
        return False
    is_real = values.dtype in (np.float32, np.float64)
    return is_real and values.strides[1] == values.itemsize and values.shape[1] > tuning.DUAL_WIDTH


def _weighted(scores: Array, block: Block) -> Array:
    return scores if block.weights is None else scores * block.put(block.weights)


def _sums(products: Floats, scores: Floats, block: Block) -> Sums:
    weighted, xp = _weighted(scores, block), block.xp
    return host(products), host(xp.sum(weighted, axis=1)), host(xp.vecdot(weighted, scores))


def _tiles_of(block: Block) -> Iterator[Block]:
    """Rows that stay in cache, but are enough to outweigh a summary as wide as they are."""
    return block.tiles(max(tuning.TILE_VALUES // len(block.columns), 128))


def _compressed(block: Block) -> tuple[Array, Array, Array, Floats]:
    """A sparse block as the kernels take it."""
    rows = block.values
    data = rows.data if rows.dtype == np.float32 else rows.data.astype(np.float64, copy=False)
    weights = np.ones(len(block)) if block.weights is None else np.array(block.weights)
    return data[None], rows.indices[None], rows.indptr[None], weights[None]


class Moments(NamedTuple):
    """The column moments: the centroid, each norm, and whether all of a column is stored."""

    centroid: Centroid
    norms: Floats
    full: Mask

    @classmethod
    def of(cls, block: Block) -> "Moments":
        if block.sparse:
            return cls._of_sparse(block)
        if len(tiles := list(_tiles_of(block))) > 1:
            return reduce(cls.plus, map(cls.of, tiles))
        centroid, centred = centre(block)
        if isinstance(centred, np.ndarray):
            norms = column_norms(centred)
        else:
            norms = host(block.xp.linalg.vector_norm(centred, axis=0))
        return cls(centroid, norms, np.ones(len(block.columns), bool))

    @classmethod
    def _of_sparse(cls, block: Block) -> "Moments":
        from .sparse_kernels import add_column_sums

        usable = block.complete()
        data, columns, starts, weights = _compressed(usable)
        rows, weight = int(np.count_nonzero(weights)), float(weights.sum())
        high = np.zeros(len(block.columns))
        for _ in range(3):  # the sums cancel until they are taken about the mean
            totals = np.zeros((len(high), 4))
            add_column_sums(data, columns, starts, weights, high[None], totals)
            count, stored, sums, squares = totals.T
            zeros = np.where(count == rows, 0.0, weight - stored)
            low = (sums - zeros * high) / (weight or 1.0)
            squares = squares + zeros * high**2
            if (weight * low**2 <= 0.99 * squares).all():
                break
            high = high + low
        dropped = len(block) - len(usable)
        centroid = Centroid(rows, weight, dropped, *two_sum(high, low), usable.relative)
        return cls(centroid, np.sqrt(np.maximum(squares - weight * low**2, 0.0)), count == rows)

    def plus(self, other: "Moments") -> "Moments":
        a, b = self.centroid, other.centroid
        norms = column_norms(np.array([self.norms, other.norms, a.between(b)]))
        return Moments(a + b, norms, self.full & other.full)
