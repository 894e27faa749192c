"""One real face, where no flat holds half of the points: in a room, or on a roof."""

import numpy as np

from closefit.inference.trimming import best_starts, elemental_subsets, nearest
from closefit.sources.sampling import sample_of
from closefit.types import Floats, Indices
from .grids import steps_across
from .search import Search, Subspace, distances_from_flats

_LEAST_SHARE = 1 / 12
_TRIALS = 4000
"""Enough that nine in ten searches put three points on so small a face."""
_POINTS = 400
_THINNER = 3.0


def largest_face(
    search: Search, sample: Floats, majority: Subspace, steps: Floats
) -> Indices | None:
    """The most points that lie on a flat several times thinner than the majority's."""
    if not majority.noise:
        return None
    count, faces = max(int(_LEAST_SHARE * len(sample)), 12), []
    for distances in _thinnest_slabs(sample, search.dim):
        core = nearest(distances, count)
        across = steps_across(search.fit(sample[core]), steps)
        face = np.flatnonzero(search.grow(sample, core, across).accepted)
        if len(face) >= max(count, 24) and _is_face(search.fit(sample[face]), majority):
            faces.append(face)
    return max(faces, key=len, default=None)


def _is_face(face: Subspace, majority: Subspace) -> bool:
    return is_wide(face, majority) and bool(_THINNER**2 * face.noise < majority.noise)


def is_wide(face: Subspace, majority: Subspace) -> bool:
    """False for one line of a scan, which lies on a flat too, but is no wider than the noise."""
    return len(face.axes) == len(majority.axes) and face.variances[-1] > majority.variances[-1] / 30


def _thinnest_slabs(sample: Floats, dim: int) -> Floats:
    """The squared distances from the few flats, of many, with a small share nearest to them."""
    corners = sample[elemental_subsets(len(sample), dim + 1, _TRIALS)]
    few = sample[sample_of(len(sample), _POINTS)]
    size = max(int(_LEAST_SHARE * len(few)), 12)
    best = best_starts(distances_from_flats(corners, few), size, 4)
    return distances_from_flats(corners[best], sample)
