"""One real face, where no flat holds half of the points: in a room, or on a roof."""

import numpy as np

from closefit.types import Floats, Indices
from .grids import steps_across
from .search import Fit, Search, fit_to, lowest

_LEAST_SHARE = 1 / 12
_TRIALS = 4000
"""Enough that nine in ten searches put three points on so small a face."""
_POINTS = 400
_THINNER = 3.0


def largest_face(search: Search, sample: Floats, majority: Fit, steps: Floats) -> Indices | None:
    """The most points that lie on a flat several times thinner than the majority's."""
    if not majority.left.any():
        return None
    count, faces = max(int(_LEAST_SHARE * len(sample)), 12), []
    for distances in _thinnest_slabs(sample, search.dim):
        core = sample[lowest(distances, count)]
        across = steps_across(fit_to(core, search.dim), steps)
        face = np.flatnonzero(search.grown(sample, core, across)[0])
        if len(face) >= max(count, 24) and _is_face(fit_to(sample[face], search.dim), majority):
            faces.append(face)
    return max(faces, key=len, default=None)


def _is_face(face: Fit, majority: Fit) -> bool:
    return is_wide(face, majority) and bool(_THINNER**2 * face.left.sum() < majority.left.sum())


def is_wide(face: Fit, majority: Fit) -> bool:
    """False for one line of a scan, which lies on a flat too, but is no wider than the noise."""
    return len(face.axes) == len(majority.axes) and face.variances[-1] > majority.variances[-1] / 30


def _thinnest_slabs(sample: Floats, dim: int) -> Floats:
    """The squared distances from the few flats, of many, with a small share nearest to them."""
    rng, width = np.random.default_rng(0), sample.shape[1]
    corners = sample[rng.integers(len(sample), size=(_TRIALS, dim + 1))]
    normals = np.linalg.qr((corners[:, 1:] - corners[:, :1]).mT, "complete")[0].mT[:, dim:]
    offsets = normals @ corners[:, 0, :, None]

    def distances(points: Floats, trials: slice | np.ndarray) -> Floats:
        heights = (normals[trials].reshape(-1, width) @ points.T).reshape(
            -1, width - dim, len(points)
        )
        squares: Floats = np.square(heights - offsets[trials]).sum(axis=1)
        return squares

    few = rng.permutation(sample)[:_POINTS]
    nearest = max(int(_LEAST_SHARE * len(few)), 11)
    thickness = np.partition(distances(few, slice(None)), nearest, axis=1)[:, nearest]
    return distances(sample, lowest(thickness, 4))
