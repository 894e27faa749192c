"""A fit to every observed cell: fill the gaps from the model, refit, and repeat.

With rows enough for a covariance matrix this is EM (Dempster, Laird and Rubin, 1977), where each
fill brings its uncertainty into the fit. With fewer it is iterative PCA (Josse and Husson, 2012).
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from closefit.engine.centroid import rounding_norms
from closefit.engine.dense import blas_for, symmetric_svd
from closefit.engine.factor import Factor, require_room_for_factors
from closefit.engine.select import decompose_factor, nothing_left, summarise
from closefit.engine.spectrum import Request, Spectrum
from closefit.engine.vectors import column_norms, nonzero
from closefit.errors import ClosefitError, option
from closefit.inference.normal_law import NormalLaw
from closefit.sources import Block, Source, stack
from closefit.types import Floats
from .anderson import Anderson
from .count import count_above_noise
from .filling import Lows

_ROUNDS = 1000
_SETTLED = 1e-6


def supports_covariance(rows: float, width: int) -> bool:
    """Whether there are rows enough to trust the small components in filling gaps."""
    return rows >= 5 * width and width <= 256


class _Parts(NamedTuple):
    """The complete rows as a summary, and the others as they are."""

    complete: Factor
    incomplete: list[Block]
    lows: Lows

    @classmethod
    def of(cls, block: Block, summarising: bool) -> "_Parts":
        block = block.dense()
        gappy = block.take(np.flatnonzero(block.incomplete())).without_zero_weights()
        some = gappy.take(~gappy.gaps().all(axis=1))
        return cls(
            Factor.of(block if summarising else block.take(slice(0))), [some], Lows.of(block)
        )

    def plus(self, other: "_Parts") -> "_Parts":
        lows = self.lows.plus(other.lows)
        return _Parts(self.complete + other.complete, self.incomplete + other.incomplete, lows)


def spectrum_with_gaps(source: Source, request: Request) -> tuple[Spectrum, int, bool, Floats]:
    """The spectrum, the cells that were filled, whether the fills settled, and their floors."""
    require_room_for_factors(source)
    twice = source.traits.repeatable and not source.traits.cost  # where two passes are quicker
    complete, pieces, lows = source.fold(partial(_Parts.of, summarising=not twice), _Parts.plus)
    complete, block, width = (
        summarise(source) if twice else complete,
        stack(pieces),
        len(source.columns),
    )
    empty = complete.centroid.dropped - len(block)
    complete = Factor(replace(complete.centroid, dropped=empty), complete.root)
    values, gaps = block.floats(), block.gaps()
    if not complete.centroid.rows and not len(block):
        raise nothing_left(source, complete.centroid.dropped)
    if not complete.centroid.rows and gaps.all(axis=0).any():
        name = source.columns[int(gaps.all(axis=0).argmax())]
        raise ClosefitError(
            f'column "{name}" has no value. Leave it out with {option("exclude", name)}.'
        )
    rows = complete.centroid.rows + len(block)
    whole = supports_covariance(rows, width) or (
        request.leading is None and complete.centroid.rows > width + 1
    )

    cells = int(gaps.sum())

    def spectrum_of(state: Floats) -> Spectrum:
        """The state is the fills, and then the sum of their conditional covariances, if any."""
        filled, covariance = values.copy(), state[cells:].reshape(-1, width)
        filled[gaps] = state[:cells]
        total = complete + Factor.of(replace(block, values=filled))
        root = np.vstack([total.root, _nearest_root(covariance)])
        factor = Factor(total.centroid, root)
        if request.standardised and request.centred:
            rounding = rounding_norms(total.centroid, source.schema.epsilon)
            factor = factor.levelled(column_norms(root) <= rounding)
        return decompose_factor(factor, request._replace(leading=None))

    columns = np.nonzero(gaps)[1]
    state = np.append(_column_means(values, complete)[columns], np.zeros(whole * width**2))
    with blas_for(min(rows, width)):
        spectrum = spectrum_of(state)
        if not cells:
            return spectrum, 0, True, lows.floors
        rank, accelerated = width if whole else request.leading or width, Anderson()
        norms = nonzero(spectrum.norms)
        spreads = norms / np.sqrt(spectrum.centroid.weight)
        units = np.append(spreads[columns], np.outer(norms[: whole * width], norms / rows**0.5))
        for _ in range(_ROUNDS):
            if not whole and request.leading is None:  # poor fills look like components at first
                rank = min(rank, _clear_components(spectrum, request))
            fills, covariance = _expected(block, spectrum, request, rank, whole)
            expected, last = np.append(fills[gaps], covariance), spectrum
            step = (expected - state) / units
            calm = np.abs(step[:cells]).max() <= 100 * _SETTLED
            if calm and _has_settled(last, spectrum := spectrum_of(expected), rank):
                return spectrum, cells, True, lows.floors
            spectrum = spectrum_of(state := accelerated(expected, step))
    return spectrum, cells, False, lows.floors


def _nearest_root(covariance: Floats) -> Floats:
    """A root of what is positive in a matrix, since an accelerated step may overshoot zero."""
    if not covariance.any():
        return covariance[:0]
    units = nonzero(np.sqrt(np.abs(covariance.diagonal())))
    singular, vectors = symmetric_svd(covariance / units / units[:, None])
    return (singular[:, None] * vectors * units)[singular > 0]


def _clear_components(spectrum: Spectrum, request: Request) -> int:
    """How many stand out from noise: at least one, and at most a third of those possible."""
    rows, variances = spectrum.centroid.rows, spectrum.singular**2
    found = count_above_noise(variances, spectrum.vectors, rows - 1, request.standardised)[0]
    return max(min(found, min(rows, len(spectrum.norms)) // 3), 1)


def _expected(
    block: Block, spectrum: Spectrum, request: Request, rank: int, whole: bool
) -> tuple[Floats, Floats]:
    """The block filled under a spectrum, and the summed conditional covariances."""
    centroid, units, width = spectrum.centroid, spectrum.units, len(spectrum.units)
    mean, dof = centroid.high if request.centred else 0.0, centroid.rows - 1
    variances = spectrum.singular**2 / centroid.weight
    noise = variances[rank:].sum() / max(min(width, dof) - rank, 1) * min(1, dof / width)
    filler = NormalLaw(spectrum.vectors[:rank], variances[:rank], noise)
    covariance = np.zeros((width if whole else 0, width))
    fills = mean + units * filler.fill((block.floats() - mean) / units, covariance, block.weights)
    return fills, covariance * units * units[: len(covariance), None]


def _column_means(values: Floats, complete: Factor) -> Floats:
    """A first fill, which is exact for a constant column."""
    count = complete.centroid.rows
    anchor = complete.centroid.high if count else np.nanmax(values, axis=0)
    present = count + (~np.isnan(values)).sum(axis=0)
    means: Floats = anchor + np.nansum(values - anchor, axis=0) / present
    return means


def _has_settled(last: Spectrum, now: Spectrum, rank: int) -> bool:
    change = np.abs(now.singular - last.singular)[:rank]
    amplification = np.abs(now.vectors[:rank]) @ (now.norms / now.units)
    return bool((change <= _SETTLED * (now.singular[:rank] + 1e-3 * amplification)).all())
