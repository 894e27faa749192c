"""The search for the closest round surface: many descents on a few points, and few on many."""

from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from closefit.sources.sampling import sample_among, sample_of
from closefit.types import Floats, Indices
from .descent import FULL_PRECISION, Minimum, descend
from .starts import starts
from .surfaces import RoundKind, Surface


class _Heat(NamedTuple):
    """The effort of one round of descents: its points, its precision and its most steps."""

    points: int
    precision: float
    steps: int


# The heats only rank the minima, and the last descent gives the digits.
_FIRST_HEAT = _Heat(points=200, precision=1e-3, steps=40)
_SECOND_HEAT = _Heat(points=10_000, precision=1e-4, steps=300)

_PRECISION_OF_MANY = 1e-9
"""Saves a pass over many points. What is left is under 1e-5 standard errors up to 1e8 points."""

_STARTS = 6
_MORE_STARTS = 16
_FEW_POINTS = 40
"""Fewer points than this, like any cone, leave many minima, and get the larger number of starts."""

_LEADERS = 4
_BEHIND = 2
"""So many distinct minima go on to the second heat, if within this factor of the least misfit."""

_SAME_MISFIT = 1.0001
"""Misfits within this ratio are taken as one minimum, reached from two starts."""

_by_misfit = attrgetter("misfit")


def search(
    kind: RoundKind, points: Floats, roots: Floats | None, nominal: Floats | None
) -> tuple[Minimum, list[Minimum]]:
    """The lowest minimum found, and all that were found if the first heat had every point.

    Args:
        kind: The kind of shape.
        points: (m, n) The points, as columns.
        roots: (n,) The square roots of their weights.
        nominal: The axis near which to search, if the user gave one.
    """
    count = points.shape[1]
    many = sample_of(count, _SECOND_HEAT.points)
    few = many[sample_among(many, _FIRST_HEAT.points)]

    few_points, few_roots = _subset(points, roots, few)
    has_many_minima = count < _FEW_POINTS or kind == "cone"
    tries = _MORE_STARTS if has_many_minima else _STARTS
    entrants = starts(kind, few_points, tries, nominal=nominal)
    minima = _run(_FIRST_HEAT, entrants, few_points, few_roots)
    winner = _run(_SECOND_HEAT, _leaders(minima), *_subset(points, roots, many))[0]

    precision = FULL_PRECISION if count < _SECOND_HEAT.points else _PRECISION_OF_MANY
    best = descend(winner.surface, points, roots, precision)
    if count > _FIRST_HEAT.points:
        return best, []
    return best, minima


def _subset(points: Floats, roots: Floats | None, picks: Indices) -> tuple[Floats, Floats | None]:
    if len(picks) == points.shape[1]:
        return points, roots
    if roots is None:
        return points[:, picks], None
    return points[:, picks], roots[picks]


def _run(
    heat: _Heat, entrants: list[Surface], points: Floats, roots: Floats | None
) -> list[Minimum]:
    """The minimum that each surface descends to, the lowest first."""
    minima = [descend(start, points, roots, heat.precision, heat.steps) for start in entrants]
    return sorted(minima, key=_by_misfit)


def _leaders(minima: list[Minimum]) -> list[Surface]:
    """The surfaces that may yet be the best on more points, from minima in order."""
    lowest = minima[0]
    distinct = [lowest]
    for previous, minimum in pairwise(minima):
        if minimum.misfit > _SAME_MISFIT * previous.misfit:
            distinct.append(minimum)
    return [each.surface for each in distinct[:_LEADERS] if each.misfit <= _BEHIND * lowest.misfit]
