"""The points on a round surface among others, by the trimmed search."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from closefit.inference.dispersion import critical_t
from closefit.inference.trimming import (
    best_starts,
    core_size,
    elemental_subsets,
    grow,
    least_trimmed_squares,
)
from closefit.sources import Held, Source
from closefit.sources.sampling import sample_of
from closefit.types import Floats, Mask
from ...robust import keeping, refuse_too_few, refuse_weights, robust_rows
from ..degeneracy import ROUNDINGS
from .descent import descend
from .local import Local
from .starts import starts
from .surfaces import PARAMETERS, Surface

_SPARE = 4  # two spare points show the noise, and with two more, half of the rest may be outliers

# The sizes of two samples: the second gives the noise to 1%.
_SEARCHED = 400
_GROWN = 20_000

_SUBSETS = 300  # with 40% of outliers, some set of 7 points has none, all but 2 times in 10,000
_DIRECTIONS = 240  # the axes tried for each subset, about 10° apart: the descent does the rest
_LEADERS = 12  # the surfaces through subsets that are concentrated,
_STEPS = 9  # by steps that only have to show which is best
_ROUGH = (1e-2, 5)  # a descent's precision and steps, which only have to sort the points

_LOST = 4e-4  # the share of good points that may be lost, half on each side of the surface
_TRUNCATION = 1.1  # widens the limit, since the noise is measured only on points within it
_WIDEST = 12.0  # the limit in standard deviations, where so few points are spare that t is wider


@dataclass(frozen=True)
class _RoundModel:
    """A surface as a `Model` of the trimmed search, whose points are rows."""

    surface: Surface

    def fit(self, rows: Floats) -> Self:
        surface, _ = descend(self.surface, rows.T, None, *_ROUGH)
        return replace(self, surface=surface)

    def residuals(self, rows: Floats) -> Floats:
        return np.square(self.surface.deviations(rows.T))


@dataclass(frozen=True)
class _Band:
    """A surface, and how far from it a point may lie."""

    model: _RoundModel
    parameters: int
    floor: float
    limit: float = math.inf

    def fit(self, rows: Floats) -> Self:
        model = self.model.fit(rows)
        spare = max(len(rows) - self.parameters, 1)
        noise = math.sqrt(model.residuals(rows).sum() / spare)
        # Points that were chosen for being near tell less of the noise, so they count half.
        times = _TRUNCATION * critical_t(_LOST, dof=spare / 2)
        return replace(self, model=model, limit=max(min(times, _WIDEST) * noise, self.floor))

    def residuals(self, rows: Floats) -> Floats:
        """In units of the limit."""
        return self.model.residuals(rows) / self.limit**2


def without_outliers(source: Source, local: Local) -> tuple[Mask, Source]:
    """Which rows lie on one surface, and the source with a weight of 0 for the others."""
    block = source.gather()
    refuse_weights(block)
    inliers: Mask = ~block.incomplete()
    refuse_too_few(inliers.sum(), "point", least=PARAMETERS[local.kind] + _SPARE)
    if local.is_circle_in_space:  # its points have to lie in a plane first
        inliers = robust_rows(source, 2, bounded=False).mask
        local = Local(Held(source, block.take(inliers)), local.kind, direction=None)
    inliers[np.flatnonzero(inliers)] = _on_surface(local)
    return inliers, keeping(source, block, inliers)


def _on_surface(local: Local) -> Mask:
    """Which points lie on the surface that at least half of them lie on."""
    parameters = PARAMETERS[local.kind]
    rows = local.points.T
    sample = rows[sample_of(len(rows), _SEARCHED)]
    size = core_size(len(sample), parameters)
    subsets = sample[elemental_subsets(len(sample), parameters + 1, _SUBSETS)]
    elemental = [_RoundModel(starts(local.kind, each.T, 1, _DIRECTIONS)[0]) for each in subsets]
    residuals = np.array([model.residuals(sample) for model in elemental])
    leaders = [elemental[i] for i in best_starts(residuals, size, _LEADERS)]
    core = least_trimmed_squares(leaders, sample, size, steps=_STEPS)

    start = _Band(core.model, parameters, floor=ROUNDINGS * local.rounding)
    more = rows[sample_of(len(rows), _GROWN)]
    grown = grow(
        start.fit(sample[core.rows]), more, lambda band: band.residuals(more), fewest=parameters
    )
    return grown.model.residuals(rows) <= 1
