"""Many small planes at once, on threads. A row of the results is as `kernels.planes` writes it."""

from functools import partial
from itertools import pairwise

import numpy as np

from closefit.runtime.threads import run_all
from closefit.types import Array, Floats, Indices

_LEAF = 24
_JOB = 2**14
_SHARED_LEVELS = 4


def planes_of_runs(points: Array, starts: Indices, epsilon: float) -> Floats:
    """The plane of the points from each start to the next."""
    from closefit.methods.geometry.planes.kernels import fit_runs

    results = np.empty((len(starts) - 1, 10))

    def job(first: int) -> None:
        edges = starts[first : first + _JOB + 1]
        rows = points[edges[0] : edges[-1]].astype(np.float64, copy=False)
        room = np.empty((np.diff(edges).max(), 3))
        fit_runs(rows, edges - edges[0], epsilon, room, results[first : first + _JOB])

    run_all(job, range(0, len(results), _JOB))
    return results


def planes_of_neighbours(
    points: Floats, rows: Indices, k: int, radius: float, epsilon: float, results: Floats
) -> None:
    """Writes each point's plane to its row of `results`. `points` and `rows` get reordered."""
    from closefit.methods.geometry.planes.kd_tree import fit_neighbourhoods, split_nodes

    levels = (len(points) // _LEAF).bit_length() + 1
    spans, boxes = np.zeros((2**levels - 1, 2), np.int64), np.empty((2**levels - 1, 6))
    spans[0, 1] = len(points)
    tree = points, rows, spans, boxes
    # Level by level at the top, and below that a whole subtree for each job.
    shared = min(_SHARED_LEVELS, levels - 1)
    for level in range(shared + 1):
        depth = 1 if level < shared else levels - shared
        run_all(partial(split_nodes, *tree, depth), range(2**level - 1, 2 ** (level + 1) - 1))

    def job(queries: tuple[int, int]) -> None:
        # Candidates are thinned once there are 2k, which a leaf may overshoot. Within a radius
        # every point may be one, and untouched memory costs nothing.
        most = len(points) + 1 if radius else 2 * k + 4 * _LEAF
        squares, found, moved = np.empty(most), np.empty(most, np.intp), np.empty((most, 3))
        room = squares, found, moved, np.empty(2 * levels, np.intp)  # a node waits per level
        fit_neighbourhoods(*tree, *queries, k, radius, epsilon, *room, results)

    run_all(job, pairwise([*range(0, len(points), _JOB), len(points)]))
