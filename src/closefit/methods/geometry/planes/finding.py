"""`find_planes`: every plane in a cloud, with the noise taken from the data.

Faces are grown in an even sample, and then take in the points near them. What they leave is
sampled again, more finely, which shows the smaller ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from closefit.inputs import open_source, with_missing_rule
from closefit.runtime.blas import serial_blas
from closefit.runtime.threads import in_parallel
from closefit.sources import even_slices
from closefit.sources.sampling import evenly_spaced
from closefit.sources.source import Held
from closefit.types import EPSILON, Columns, Data, Floats, Indices, Missing
from ..compass import chosen_compass
from ..fit import closest_flat, oriented
from .fit import coordinates
from .growing import BAND, FEWEST, Face, Neighbourhoods
from .segmentation import Segmentation

_SAMPLE = 25_000
_THINNING = 1, 1, 1, 6, 6, 30
"""In each round. Coarser samples bridge the gaps between scan lines, and between repeated shots."""
_ROUGHEST = 8
"""In a coarser sample, a face so many times rougher than the others is a row of lamps or beams."""
_COPLANAR, _APART = 1.8, 5.5
"""In units of a face's noise: another within the first is part of it, and one within the second
may be no more than the points that it left."""


def find_planes(
    points: Data,
    *,
    axes: str | None = None,
    toward: ArrayLike | None = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
) -> Segmentation:
    """Finds all planes in a cloud, which is held in memory. Patches in one plane count as one.

    The arguments mean what they do in `fit_plane`.

    Returns:
        The planes, the largest first, and each point's label.

    Raises:
        ClosefitError: If the points do not have three coordinates.

    Examples:
        >>> floor = np.random.default_rng(0).uniform(size=(2000, 3)) * [5, 5, 0.01]
        >>> len(cf.find_planes(np.vstack([floor, floor[:, ::-1]])).planes)
        2
    """
    source = with_missing_rule(coordinates(open_source(points), columns, exclude), missing)
    chosen_compass(source.schema, axes)
    block = source.gather()
    complete, labels = block.complete(), np.full(len(block), -1)
    if len(complete) >= FEWEST:
        middle = np.median(complete.take(evenly_spaced(len(complete), 1000)).floats(), axis=0)
        storage = max(source.schema.epsilon.max(), 2 * EPSILON) * np.abs(middle).max()
        with serial_blas():
            labels[complete.index] = _labelled(
                complete.minus(middle), storage, source.schema.epsilon.max()
            )
    sizes = np.bincount(labels + 1)[1:]
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= FEWEST)]
    ranks = np.full(len(sizes) + 1, -1)
    ranks[order] = np.arange(len(order))
    labels = ranks[labels]
    flats = (closest_flat(Held(source, block.take(labels == i)), 2) for i in range(len(order)))
    planes = tuple(oriented(replace(flat, notes=()), source.schema, axes, toward) for flat in flats)
    return Segmentation(source.columns, planes, labels, source.schema.notes())


class _Patch(NamedTuple):
    face: Face
    reaches: Floats
    """How far each of its points is from its neighbours."""


def _labelled(points: Floats, storage: float, epsilon: float) -> Indices:
    labels, patches = np.full(len(points), -1), list[_Patch]()
    scene = float(
        np.linalg.norm(
            np.ptp(
                np.quantile(points[evenly_spaced(len(points), 5000)], [0.005, 0.995], axis=0),
                axis=0,
            )
        )
    )
    floor, excess = storage + max(epsilon, 1e-12) * scene, np.full(len(points), np.inf)
    exhausted = 0
    for turn, thinning in enumerate(_THINNING):
        if thinning == exhausted:
            continue
        left = np.flatnonzero(labels < 0)
        if len(sample := _even_sample(points, left, scene, thinning)) < FEWEST:
            break
        neighbourhoods, known = Neighbourhoods(sample), sum(len(each.reaches) for each in patches)
        if not turn:
            floor = max(floor, _stored_step(sample, np.median(neighbourhoods.reaches)) / 3)
        fresh = [_Patch(*found) for found in neighbourhoods.faces(floor)]
        if thinning > 1 and patches:
            usual = max(float(np.median([each.face.noise for each in patches])), floor)
            fresh = [each for each in fresh if each.face.noise < _ROUGHEST * usual]
        touched = {
            _placed(patch, patches, floor, bool(known))
            for patch in sorted(fresh, key=lambda each: -len(each.reaches))
        }
        for label in sorted(touched - {-1}):
            rows, sizes = _near(patches[label], points, floor)
            nearer = (sizes < excess[rows]) | (labels[rows] == label)
            labels[rows[nearer]], excess[rows[nearer]] = label, sizes[nearer]
        if sum(len(each.reaches) for each in patches) == known:
            exhausted = thinning
    return labels


def _even_sample(points: Floats, rows: Indices, scene: float, thinning: int) -> Floats:
    """One of these points from each cell of a grid, which evens out density and duplicates."""
    rows = np.random.default_rng(0).choice(rows, min(len(rows), 12 * _SAMPLE), replace=False)
    some, size = points[rows], (scene or 1.0) / 200
    for _ in range(9):
        cells = np.floor(np.clip(some / size, -1e15, 1e15) + 0.5).astype(np.int64) @ [
            2**42 + 15,
            2**21 + 17,
            1,
        ]
        kept = np.unique(cells, return_index=True)[1]
        wanted = min(_SAMPLE, 0.7 * len(rows)) if len(rows) > _SAMPLE / 10 else len(rows)
        wanted /= thinning
        if 0.7 * wanted <= len(kept) <= 1.4 * wanted:
            break
        size *= np.clip(np.sqrt(len(kept) / max(wanted, 1)), 0.25, 4) ** 1.2
    return some[kept]


def _stored_step(sample: Floats, reach: float) -> float:
    """The step to which coordinates were rounded, unless it is that of a grid of points."""
    gaps = np.diff(np.sort(sample, axis=0), axis=0)
    step = float(gaps[gaps > 1e-9 * reach].min(initial=np.inf))
    return step if step < reach / 6 else 0.0


def _placed(patch: _Patch, patches: list[_Patch], floor: float, late: bool) -> int:
    """Adds a patch to the plane that it lies in, or as a new one. Gives its label, or −1."""
    own = patch.face
    distances = [
        np.sqrt(np.mean(known.heights(own.points) ** 2)) / max(known.noise, floor)
        for known, _ in patches
    ]
    if distances and (least := min(distances)) < _APART:
        known, reaches = patches[label := distances.index(least)]
        both = Face.of(np.vstack([known.points, own.points]))
        parts = (
            np.sqrt(np.mean(both.heights(each.points) ** 2)) / max(each.noise, floor)
            for each in (known, own)
        )
        if least < _COPLANAR or (not late and max(parts) < 1.3):
            patches[label] = _Patch(both, np.append(reaches, patch.reaches))
            return label
        if late:
            return -1
    patches.append(patch)
    return len(patches) - 1


def _near(patch: _Patch, points: Floats, floor: float) -> tuple[Indices, Floats]:
    """The points within a patch's noise and among its own, and their distances."""
    face, noise = patch.face, max(patch.face.noise, floor)
    sizes = np.abs(face.heights(points))
    rows = np.flatnonzero(sizes < BAND * noise)
    tree, reaches = (
        scipy.spatial.KDTree(face.points, balanced_tree=False),
        np.append(patch.reaches, 0.0),
    )

    def within(part: slice) -> Indices:
        distances, nearest = tree.query(
            points[rows[part]], eps=0.5, distance_upper_bound=1.2 * reaches.max()
        )
        kept: Indices = rows[part][distances < 1.2 * reaches[nearest]]
        return kept

    rows = np.concatenate([rows[:0], *in_parallel(within, even_slices(len(rows), 2**14))])
    return rows, sizes[rows]
