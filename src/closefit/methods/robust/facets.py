"""Faces that meet at so shallow an angle that only their places tell them apart."""

from itertools import product

import numpy as np
import scipy

from closefit.types import Floats, Indices, Mask
from .faces import is_wide
from .search import Search, Subspace

_MOST_FACES = 8
_SEEDS = 100
_NEIGHBOURS = 8
_DEGREE = 5


def within_one_facet(search: Search, rows: Floats, picks: Indices, accepted: Mask) -> Mask:
    """The accepted rows, or only those on their largest face. `picks` are a sample of them."""
    sample = rows[picks]
    if len(sample) < 100 or not (majority := search.fit(sample)).noise:
        return accepted
    face = _largest_facet(sample, majority)
    if face is None or not is_wide(flat := search.fit(sample[face]), majority):
        return accepted
    nearest = scipy.spatial.KDTree(sample @ majority.axes.T).query(rows @ majority.axes.T)[1]
    within: Mask = accepted & face[nearest] & (flat.distances(rows)[1] < 11 * flat.noise)
    return within


def _largest_facet(sample: Floats, majority: Subspace) -> Mask | None:
    """The points of the largest face, if a few flats fit far better than one bent surface does."""
    plan = (sample - majority.mean) @ majority.axes.T
    normal = scipy.linalg.null_space(majority.axes)[:, 0]
    heights, tree = (sample - majority.mean) @ normal, scipy.spatial.KDTree(plan)
    plan = plan / np.sqrt(majority.variances)
    design, near = np.c_[np.ones(len(plan)), plan], tree.query(tree.data, _NEIGHBOURS)[1]

    def misfits(faces: list[Indices] | Indices) -> Floats:
        """For each face, every point's mean squared residual among its neighbours."""
        squares = np.square([_residuals(design, heights, face) for face in faces])
        means: Floats = squares[:, near].mean(axis=2)
        return means

    seeds = tree.data[np.linspace(0, len(plan) - 1, _SEEDS).astype(int)]
    offers = misfits(tree.query(seeds, max(len(plan) // 25, 12))[1])
    faces = [np.arange(len(plan))]
    best = misfits(faces)[0]
    for _ in range(_MOST_FACES - 1):
        more = np.vstack([misfits(faces), offers[np.minimum(offers, best).sum(axis=1).argmin()]])
        for _ in range(5):
            labels = more.argmin(axis=0)
            tried = [np.flatnonzero(labels == j) for j in np.flatnonzero(np.bincount(labels) > 11)]
            more = misfits(tried or faces)
        if not tried or more.min(axis=0).sum() > 0.9 * best.sum():
            break
        faces, best = tried, more.min(axis=0)

    creased = sum(np.square(_residuals(design, heights, face)[face]).sum() for face in faces)
    powers = [p for p in product(range(_DEGREE + 1), repeat=plan.shape[1]) if sum(p) <= _DEGREE]
    polynomial = np.prod(plan[:, None, :] ** np.array(powers), axis=2)
    bent = np.square(_residuals(polynomial, heights, np.arange(len(plan)))).sum()
    face = max(faces, key=len)
    # On a true face the residuals are noise, and so differ between neighbours.
    left = _residuals(design, heights, face)
    alike = np.mean(left[face] * np.median(left[near[face, 1:]], axis=1)) / np.mean(left[face] ** 2)
    if len(faces) < 2 or creased > 0.85 * bent or 4 * creased > heights @ heights or alike > 0.15:
        return None
    return np.isin(np.arange(len(plan)), face)


def _residuals(design: Floats, heights: Floats, rows: Indices) -> Floats:
    """Of all points, from a least squares fit to some."""
    residuals: Floats = heights - design @ np.linalg.lstsq(design[rows], heights[rows])[0]
    return residuals
