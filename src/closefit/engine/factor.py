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
from .summing import SAFE_SQUARE, squaring_error
from .vectors import nonzero

_MOST_ROUNDINGS = 3e3  # the error allowed in a block's least eigenvalue: 3e3 ε leaves 12 digits


@dataclass(frozen=True)
class Factor:
    """Rows summarised by their centroid, and a `root` with rootᵀ·root their centred Gram matrix.

    Two merge with `+`.
    """

    centroid: Centroid
    root: Floats

    @classmethod
    def of(cls, block: Block) -> Self:
        """The factor of a block, with no more rows than columns in its root."""
        centroid, centred = centre(block)
        if not centroid.rows:
            return cls(centroid, centred)
        return cls(centroid, root_of(centred, block))

    @classmethod
    def stacked(cls, parts: Sequence["Factor"]) -> Self:
        """The sum of some factors, with a root that has all their rows."""
        centroid = parts[0].centroid
        rows = [parts[0].root]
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
        if not constant.any():
            return self
        return Factor(self.centroid, np.where(constant, 0.0, self.root))

    def select(self, positions: Sequence[int]) -> "Factor":
        """The factor of some of the columns."""
        picked = np.array(positions, dtype=np.intp)
        return Factor(self.centroid.select(picked), compress(self.root[:, picked]))


def root_of(rows: Array, block: Block) -> Floats:
    """A root of rowsᵀ·rows: by Cholesky where that is safe, else by QR, which is slower.

    `block` only says which library holds the rows.
    """
    count, width = rows.shape
    if count * width <= tuning.SMALL_VALUES or count < 2 * width:
        return _by_qr(rows, block)
    gram = gram_of(rows)
    if not _is_in_range(gram.diagonal(), rows, block):
        return _by_qr(rows, block)
    least = squaring_error(rows, block) / _MOST_ROUNDINGS
    if is_well_conditioned(gram, least):
        return gram_root(gram)

    # Along its own estimated axes, the cloud's Gram matrix is close to diagonal.
    norms = np.sqrt(gram.diagonal())
    units = nonzero(norms)
    _, axes = symmetric_svd(gram / units / units[:, None])
    turned = rows @ block.put((axes / units).T)
    gram = gram_of(turned)
    turning_back = axes * norms
    if is_well_conditioned(gram, least):
        return gram_root(gram) @ turning_back
    return _by_qr(turned, block) @ turning_back


def _by_qr(rows: Array, block: Block) -> Floats:
    if isinstance(rows, np.ndarray):
        return compress(rows)
    _, triangle = block.xp.linalg.qr(rows)
    return compress(host(triangle))


def _is_in_range(squares: Floats, rows: Array, block: Block) -> bool:
    """Whether no column's sum of squares is close to overflow, or to underflow unless it is 0."""
    if not squares.max() < SAFE_SQUARE:
        return False
    tiny = squares < 1 / SAFE_SQUARE
    return not (tiny.any() and host(block.xp.any(rows != 0, axis=0))[tiny].any())


class Summarised(Source):
    """A source of which only the factor is left, and no row."""

    traits = Traits(repeatable=False)

    def __init__(self, factor: Factor, schema: Schema) -> None:
        self.factor = factor
        self.schema = replace(schema, may_have_codes=frozenset())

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
