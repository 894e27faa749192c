"""A factor for each group of rows, such as the folds of a cross-validation, from one pass."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from closefit.sources import Block, Source
from closefit.sources.sampling import evenly_spaced
from closefit.types import Array, Floats, T
from .. import tuning
from ..centroid import Centroid, centre, two_sum
from ..dense import blas_for, gram_root, is_well_conditioned
from ..factor import Factor
from ..spectrum import Request, Spectrum
from ..summing import squaring_error
from ..vectors import nonzero
from .preconditioner import precondition
from .products import Products, is_compiled, products_of

Assign = Callable[[Block], Array]
"""Gives each row of a block the key of its group."""
_RANGE = 3e6
"""The most that 1/λmin of a correlation matrix times its squaring error may be, for nine digits."""


def factors_by(source: Source, assign: Assign, sample: Block) -> list[Factor]:
    """From Gram matrices where a sample of the rows, and then each of those, allows; else TSQR."""
    with blas_for(len(source.columns)):
        if source.traits.repeatable and (found := _by_gram(source, assign, sample)):
            return found
        return _by_group(source, assign, Factor.of, Factor.__add__)


def _by_gram(source: Source, assign: Assign, sample: Block) -> list[Factor] | None:
    located = centre(sample.take(evenly_spaced(len(sample), 128)))
    by = precondition(Spectrum.unknown(*located), Request())
    if by.equilibration is not None:
        return None
    least = squaring_error(sample.values, sample) / _RANGE
    of_block = partial(products_of, by=by, compiled=is_compiled(by, source.traits.rows or 0))
    if not _factor(of_block(sample), by.origin, least):
        return None
    found = [
        _factor(each, by.origin, least)
        for each in _by_group(source, assign, of_block, Products.plus)
    ]
    return list(filter(None, found)) if all(found) else None


def _factor(products: Products, origin: Floats, least: float) -> Factor | None:
    weight, sums, gram = products.gram[0, 0], products.gram[0, 1:], products.gram[1:, 1:]
    step = sums / (weight or 1.0)
    centred = gram - np.outer(sums, step)
    if not (np.isfinite(gram).all() and (gram.diagonal()[sums != 0] > 1e-200).all()):
        return None
    # Errors go with the squares about the origin, which centring may have mostly cancelled.
    cancelling = (gram.diagonal() / nonzero(centred.diagonal())).max()
    if not is_well_conditioned(centred, least * cancelling):
        return None
    mean = two_sum(origin, step)
    centroid = Centroid(products.rows, float(weight), products.dropped, *mean, products.relative)
    return Factor(centroid, gram_root(centred))


def _by_group(
    source: Source, assign: Assign, summarise: Callable[[Block], T], merge: Callable[[T, T], T]
) -> list[T]:
    def summaries(block: Block) -> dict[Hashable, T]:
        keys, group = np.unique(assign(block), return_inverse=True)
        bare = replace(block, labels=())
        return {
            key: summarise(bare.take(np.flatnonzero(group == g)))
            for g, key in enumerate(keys.tolist())
        }

    def merged(a: dict[Hashable, T], b: dict[Hashable, T]) -> dict[Hashable, T]:
        return a | {key: merge(a[key], part) if key in a else part for key, part in b.items()}

    bulky = len(source.columns) > tuning.THREADED_WIDTH // 2
    return list(source.fold(summaries, merged, bulky=bulky).values())
