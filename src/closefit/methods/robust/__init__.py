"""Finds the rows that belong, when up to nearly half do not. PCA and flats share it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from closefit.engine import nonzero, triangle_of
from closefit.errors import ClosefitError, counted, option
from closefit.runtime.blas import serial_blas
from closefit.sources import Block, Source
from closefit.sources.sampling import sample_of
from closefit.sources.source import Held
from closefit.types import EPSILON, Floats, Indices, Mask
from .faces import largest_face
from .facets import within_one_facet
from .grids import grid_steps, steps_across, steps_of_levels
from .search import Search, Subspace

_SAMPLE = 1500


class Inliers(NamedTuple):
    """The rows that a robust fit keeps."""

    source: Source
    """In which the others have weight 0, and rows with gaps remain to be counted."""
    mask: Mask
    excess: float
    """How many times too far away the worst row is."""


def robust_rows(
    source: Source, dim: int | None, *, bounded: bool, standardised: bool = False
) -> Inliers:
    """The rows that lie together.

    Args:
        source: Rows without weights. They are held in memory.
        dim: The dimension of the flat or of the cloud; None to take as many as the rows allow.
        bounded: Whether a row may also be an outlier by lying far along the flat.
        standardised: Whether to search with each column divided by its robust spread.
    """
    block = source.gather()
    refuse_weights(block)
    complete = block.complete()
    count, width = complete.values.shape
    if dim is None:
        dim = width if count >= 5 * width else min(10, count // 5 + 1, width)
    if count < dim + 3:
        raise ClosefitError(
            f"{counted(count, 'complete row')} cannot show outliers. Give {dim + 3} or more."
        )
    picks = sample_of(count, _SAMPLE)
    middle = np.median(complete.take(picks).floats(), axis=0)
    rows = complete.minus(middle)
    sizes = np.abs(rows[picks])
    medians = np.median(sizes, axis=0)
    spreads = np.where(medians > 0, medians, sizes.mean(axis=0))
    constant = spreads <= 2 * source.schema.epsilon * np.abs(middle) * standardised
    rows[:, constant & (spreads > 0)] = spreads[constant] = 0  # scaling would blow rounding up
    units = nonzero(spreads if standardised else np.full(width, spreads.max()))
    rows /= units
    rounding = np.maximum(
        source.schema.epsilon, 10 * EPSILON
    ) * spreads + source.schema.epsilon * np.abs(middle)
    floor = max(float(2 * (rounding / units).sum()) ** 2, 1e-28)
    search, sample = Search(min(dim, width, count), bounded, floor), rows[picks]
    with serial_blas():
        steps = grid_steps(sample, rounding / units)
        if bounded:
            core, steps = search.core(_in_own_span(sample)), steps_of_levels(sample, steps, units)
        else:
            core, steps = _start_of_flat(search, sample, steps)
        rows = rows if steps.any() else _in_own_span(rows)
        grown = search.grow(rows, picks[core], steps)
        accepted, excess = grown.accepted, grown.excess
        if not bounded and 0 < search.dim == width - 1 < 3:
            accepted = within_one_facet(search, rows, picks[accepted[picks]], accepted)

    inliers, weights = np.zeros(len(block), bool), np.ones(len(block))
    inliers[complete.index] = weights[complete.index] = accepted
    return Inliers(Held(source, replace(block, weights=weights)), inliers, excess.max() ** 0.5)


def inliers_among(source: Source, inliers: Mask | None) -> Mask | None:
    """A robust fit's mask, if the source has the rows of that fit."""
    same = inliers is not None and source.count_rows(up_to=len(inliers) + 1) == len(inliers)
    return inliers if same else None


def _start_of_flat(search: Search, sample: Floats, steps: Floats) -> tuple[Indices, Floats]:
    """The core's place in the sample, which may be one face of several, and the steps to blur."""
    core = search.core(_in_own_span(sample))
    across = _blur_for(search.fit(sample[core]), steps)
    if search.dim and sample.shape[1] <= 3 and len(sample) >= 40:
        majority = search.fit(sample[search.grow(sample, core, across).accepted])
        if (face := largest_face(search, sample, majority, steps)) is not None:
            return face, _blur_for(search.fit(sample[face]), steps)
    return core, across


def _blur_for(flat: Subspace, steps: Floats) -> Floats:
    """The steps across a flat, unless noise hides them or they are too long to be rounding."""
    across = steps_across(flat, steps)
    extent = flat.variances.max(initial=0.0)
    return across * bool(4 * flat.noise < across[0] ** 2 < extent / 100)


def _in_own_span(rows: Floats) -> Floats:
    """The rows in no more columns than there are rows, with every distance as it was."""
    return triangle_of(rows.T).T if rows.shape[1] > len(rows) else rows


def refuse_weights(block: Block) -> None:
    if block.weights is not None:
        raise ClosefitError(
            f"{option('robust')} takes no weights and no sigma. Leave out one of the two."
        )
