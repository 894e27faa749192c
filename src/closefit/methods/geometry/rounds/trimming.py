"""The points on a round surface among others, by the trimmed search."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from closefit.inference.trimming import (
    best_starts,
    core_size,
    elemental_subsets,
    grow,
    least_trimmed_squares,
)
from closefit.sources.sampling import sample_of
from closefit.types import Floats, Mask
from .descent import descend
from .starts import starts
from .surfaces import RoundKind, Surface

_SEARCHED, _GROWN = 400, 20_000
"""The sizes of the samples for the search and for growth. The latter gives the noise to 1%."""
_SUBSETS = 300
"""With 40% of outliers, one of so many sets of 7 points has none, all but 2 times in 10,000."""
_DIRECTIONS = 240
"""The axes tried for each subset, about 10° apart. The descent does the rest."""
_LEADERS = 12
"""How many of the surfaces through subsets are concentrated."""
_STEPS = 9
"""Concentration steps for each start. They only have to show which start is best."""
_ROUGH, _FINE = (1e-2, 5), (1e-4, 50)
"""The precision and the most steps of a descent, in the search and in growth."""
_TAIL = 2e-4
"""The share of good points that may be lost on each side of the surface."""
_TRUNCATION = 1.1
"""Widens the limit, since the noise is measured only on points within it."""
_WIDEST = 12.0
"""The limit in standard deviations, where so few points show the noise that t would be wider."""


@dataclass(frozen=True)
class _RoundModel:
    """A surface as a `Model` of the trimmed search, whose points are rows."""

    surface: Surface
    descent: tuple[float, int] = _ROUGH

    def fit(self, rows: Floats) -> Self:
        surface, _ = descend(self.surface, rows.T, None, *self.descent)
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
        times = -_TRUNCATION * scipy.special.stdtrit(spare / 2, _TAIL)
        return replace(self, model=model, limit=max(min(times, _WIDEST) * noise, self.floor))

    def residuals(self, rows: Floats) -> Floats:
        """In units of the limit."""
        return self.model.residuals(rows) / self.limit**2


def inliers_of(kind: RoundKind, points: Floats, parameters: int, floor: float) -> Mask:
    """Which points lie on the surface that at least half of them lie on.

    Args:
        kind: "circle", "sphere", "cylinder" or "cone".
        points: (m, n) The points as columns, near the origin and of about unit size.
        parameters: How many the surface has.
        floor: The deviation that rounding may cause.
    """
    rows = points.T
    sample = rows[sample_of(len(rows), _SEARCHED)]
    size = core_size(len(sample), parameters)
    leaders = _leading_starts(kind, sample, parameters, size)
    core = least_trimmed_squares(leaders, sample, size, steps=_STEPS)

    start = _Band(replace(core.model, descent=_FINE), parameters, floor).fit(sample[core.rows])
    more = rows[sample_of(len(rows), _GROWN)]
    grown = grow(start, more, lambda band: band.residuals(more), fewest=parameters)
    return grown.model.residuals(rows) <= 1


def _leading_starts(
    kind: RoundKind, sample: Floats, parameters: int, size: int
) -> list[_RoundModel]:
    """The surfaces through a few points each that have the least trimmed sums."""
    subsets = sample[elemental_subsets(len(sample), parameters + 1, _SUBSETS)]
    elemental = [_RoundModel(starts(kind, subset.T, 1, _DIRECTIONS)[0]) for subset in subsets]
    residuals = np.array([model.residuals(sample) for model in elemental])
    return [elemental[i] for i in best_starts(residuals, size, _LEADERS)]
