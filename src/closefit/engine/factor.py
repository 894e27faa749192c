"""The summary of rows that pass only once: a square root of their Gram matrix.

A root keeps the digits that squaring would lose, and two roots merge by one QR. That is TSQR
(Demmel, Grigori, Hoemmen and Langou, 2012).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from closefit.errors import ClosefitError
from closefit.runtime.memory import require_room_for_summary
from closefit.sources import Block, Schema, Source, Traits, host
from closefit.types import Array, Floats, Mask
from . import tuning
from .centroid import Centroid, centre
from .dense import blas_for, compress, gram_root, is_well_conditioned, symmetric_svd
from .gram.accumulator import gram_of
from .summing import squaring_error
from .vectors import nonzero

_CHOLESKY_RANGE = 3e3
"""The most that 1/λmin of a correlation matrix times its squaring error may be, for 12 digits."""


@dataclass(frozen=True)
class Factor:
    """Rows summarised by their centroid and by `root`, with rootᵀ·root their Gram matrix."""

    centroid: Centroid
    root: Floats

    @classmethod
    def of(cls, block: Block) -> Self:
        centroid, centred = centre(block)
        return cls(centroid, root_of(centred, block) if centroid.rows else centred)

    @classmethod
    def stacked(cls, parts: Sequence["Factor"]) -> Self:
        """The sum of some factors, with a root that has all their rows."""
        centroid, rows = parts[0].centroid, [parts[0].root]
        for part in parts[1:]:
            rows.append(part.root)
            if centroid.weight and part.centroid.weight:
                rows.append(centroid.between(part.centroid)[None])
            centroid += part.centroid
        return cls(centroid, np.vstack(rows))

    def __add__(self, other: Self) -> "Factor":
        both = Factor.stacked([self, other])
        with blas_for(both.root.shape[1]):
            return Factor(both.centroid, compress(both.root))

    def root_for(self, centred: bool) -> Floats:
        """A root of the Gram matrix about the mean, or else about the origin."""
        if centred:
            return self.root
        return np.vstack([self.root, np.sqrt(self.centroid.weight) * self.centroid.high])

    def levelled(self, constant: Mask) -> "Factor":
        """The factor with these columns exactly constant."""
        return Factor(self.centroid, self.root * ~constant) if constant.any() else self

    def select(self, positions: Sequence[int]) -> "Factor":
        picked = np.array(positions, dtype=np.intp)
        return Factor(self.centroid.select(picked), compress(self.root[:, picked]))


def root_of(rows: Array, block: Block) -> Floats:
    """A root of rowsᵀ·rows: by Cholesky where that is safe, else by QR, which is slower."""
    (count, width), xp = rows.shape, block.xp

    def by_qr(rows: Array) -> Floats:
        return compress(rows if isinstance(rows, np.ndarray) else host(xp.linalg.qr(rows)[1]))

    if count * width <= tuning.SMALL_VALUES or count < 2 * width:
        return by_qr(rows)
    gram = gram_of(rows)
    squares = gram.diagonal()
    small = squares < 1e-200
    if not squares.max() < 1e200 or (small.any() and host(xp.any(rows != 0, axis=0))[small].any()):
        return by_qr(rows)
    least = squaring_error(rows, block) / _CHOLESKY_RANGE
    if is_well_conditioned(gram, least):
        return gram_root(gram)
    # Along its own estimated axes, the cloud's Gram matrix is close to diagonal.
    norms = np.sqrt(squares)
    units = nonzero(norms)
    axes = symmetric_svd(gram / units / units[:, None])[1]
    turned = rows @ block.put((axes / units).T)
    gram = gram_of(turned)
    return (gram_root(gram) if is_well_conditioned(gram, least) else by_qr(turned)) @ (axes * norms)


class Summarised(Source):
    """Rows of which only the factor is left."""

    traits = Traits(repeatable=False)

    def __init__(self, factor: Factor, schema: Schema) -> None:
        self.factor, self.schema = factor, replace(schema, may_have_codes=frozenset())

    def blocks(self) -> Iterator[Block]:
        raise ClosefitError("a Scatter holds no rows, and this needs them. Pass the data itself.")

    def select(self, positions: Sequence[int]) -> "Summarised":
        return Summarised(self.factor.select(positions), self.schema.select(positions))


def tsqr(source: Source) -> Factor:
    """The factor of all rows, in one pass."""
    if isinstance(source, Summarised):
        return source.factor
    width = len(source.columns)
    require_room_for_factors(source)
    with blas_for(width):
        return source.fold(Factor.of, Factor.__add__, bulky=width > tuning.THREADED_WIDTH)


def require_room_for_factors(source: Source) -> None:
    """Refuses a source so wide that merging its factors would not fit."""
    width = len(source.columns)
    require_room_for_summary(min(source.traits.rows or 0, width), width)
