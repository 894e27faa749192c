"""The Gram matrix as something to multiply by, with no copy of the data and no m × m array."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from closefit.engine.centroid import Centroid
from closefit.engine.krylov.moments import Moments, compressed, tiles_of
from closefit.engine.spectrum import Request, Route, Spectrum
from closefit.engine.vectors import norm
from closefit.sources import Block, Source, host
from closefit.types import Array, Floats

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
        equilibration = np.where(self.norms > 0, 1 / (self.units * (self.size or 1.0)), 0.0)
        directions = np.ascontiguousarray(vectors * equilibration)
        step = _Step(
            directions, (directions @ self.rest)[:, None], self.shift, self.centroid.dropped > 0
        )
        products, sums, squares = self.source.fold(step, _plus)
        return (products - np.outer(sums, self.rest)) * equilibration, squares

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
        block = block.complete() if self.has_gaps else block
        if block.sparse:
            return self._sparse(block)
        shifted = self.shift.any() or block.low is not None
        count, width = self.directions.shape
        directions, offsets = block.put(self.directions), block.put(self.offsets)
        total = np.zeros((count, width)), np.zeros(count), np.zeros(count)
        for tile in tiles_of(block):
            rows = tile.minus(self.shift) if shifted else tile.floats()
            scores = directions @ rows.T - offsets
            total = _plus(total, _sums(_weighted(scores, tile) @ rows, scores, tile))
        return total

    def _sparse(self, block: Block) -> Sums:
        from closefit.engine.krylov.kernels import SWEEP, add_both_products
        from closefit.runtime.compiling import aligned

        data, columns, starts, weights = compressed(block)
        if self.shift.any():
            data = data - self.shift[columns]
        (count, width), sweeps = self.directions.shape, []
        for first in range(0, count, SWEEP):
            taken, used = slice(first, first + SWEEP), slice(min(count - first, SWEEP))
            directions, scores, products = (aligned(n, SWEEP) for n in (width, len(block), width))
            directions[:, used], scores[:, used] = self.directions[taken].T, -self.offsets[taken].T
            add_both_products(data, columns, starts, weights, directions, scores, products)
            sweeps.append((scores[:, used], products[:, used]))
        scores, products = map(np.hstack, zip(*sweeps, strict=True))
        return _sums(products.T, scores.T, block)


def _weighted(scores: Array, block: Block) -> Array:
    return scores if block.weights is None else scores * block.put(block.weights)


def _sums(products: Floats, scores: Floats, block: Block) -> Sums:
    weighted, xp = _weighted(scores, block), block.xp
    return host(products), host(xp.sum(weighted, axis=1)), host(xp.vecdot(weighted, scores))
