"""`fit_planes` and `local_planes`. A row of the results is as `kernels.fit_plane` writes it."""

import re
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from closefit import arguments
from closefit.errors import ClosefitError, listing, option, too_large_to_square
from closefit.inputs import open_source, with_missing_rule
from closefit.runtime.compiling import Kernel
from closefit.runtime.threads import run_all
from closefit.sources.arrays import ArraySource, as_numbers
from closefit.sources.columns import choose, names_in
from closefit.sources.pairing import labels_in, with_labels
from closefit.sources.source import Source, no_rows
from closefit.types import EPSILON, Array, Columns, Data, Floats, Indices, Missing
from ..compass import WALL, compass_of, signs_without_a_viewpoint
from ..fit import by_coordinate_names
from .kd_tree import fit_neighbourhoods, split_nodes
from .kernels import fit_runs
from .result import Planes

_LEAF = 24
_JOB = 2**14
_SHARED_LEVELS = 4
_HANDFUL = 2000
"""Up to so many points in all planes, Python is done long before Numba would have loaded."""


def fit_planes(
    points: Data,
    *,
    groups: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
) -> Planes:
    """Fits one plane to each of many sets of points.

    Args:
        points: A (p, n, 3) stack or a list of (n, 3) arrays; with `groups`, a table of points.
        groups: A label for each point, or the name of a column. Planes come in the order in which
            their labels first appear.
        columns: The three coordinates, by name or position.

    The other arguments mean what they do in `pca`.

    Returns:
        A plane for each set, with `valid` false where there is none.

    Raises:
        ClosefitError: If the points do not have three coordinates.

    Examples:
        >>> cf.fit_planes([np.eye(3), [[0, 0, 0], [1, 1, 1], [2, 2, 2]]]).valid
        array([ True, False])
    """
    if groups is None:
        table, starts = _stacked(points)
        source = with_missing_rule(coordinates(table, columns, exclude), missing)
        rows, names = source.gather().values, None
    else:
        table = open_source(points)
        own = [groups] if isinstance(groups, str) and groups in table.columns else []
        source = with_missing_rule(
            coordinates(table, columns, names_in(table, exclude) + own), missing
        )
        block = with_labels(source, groups).gather().finite()
        order, starts, names = grouped(labels_in(block))
        rows = block.values[order]
    results = _planes_of_runs(rows, starts.astype(np.int64), _epsilon(source))
    # Infinity shows only as an invalid plane, so sound data is not searched for it.
    if np.isnan(results[:, 3]).any() and (infinite := np.isinf(rows).any(axis=1)).any():
        plane = np.searchsorted(starts, infinite.argmax(), "right") - 1
        raise ClosefitError(f"set {plane} (counting from 0) has an infinite value. Correct it.")
    rises = results[:, 3 + _up(source)]
    results[rises < -WALL, 3:6] *= -1
    return _planes(source, results, names)


def local_planes(
    points: Data,
    k: int = 20,
    radius: float | None = None,
    *,
    viewpoint: ArrayLike | None = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
) -> Planes:
    """Fits a plane to each point of a cloud and its neighbours (Hoppe and others, 1992).

    Args:
        points: n points in three dimensions. One with a gap is no neighbour, and has no plane.
        k: The size of each neighbourhood.
        radius: Instead of `k`: take all points within this distance.
        viewpoint: Turn the normals toward this point, or toward one per point. By default they
            agree with those that the table has, or else point up, and one way for each wall.
        columns: The three coordinates, by name or position.

    The other arguments mean what they do in `pca`.

    Returns:
        A plane for each point.

    Raises:
        ClosefitError: If the points do not have three coordinates.

    Examples:
        >>> floor = [[x, y, 0] for x in range(5) for y in range(5)]
        >>> abs(cf.local_planes(floor, k=9).normals[0]).round(6)
        array([0., 0., 1.])
    """
    k = arguments.whole_number("k", k, 3)
    radius = 0.0 if radius is None else arguments.positive("radius", radius)
    source = with_missing_rule(coordinates(table := open_source(points), columns, exclude), missing)
    block = source.carrying(own := _own_normals(table) if viewpoint is None else []).gather()
    eye = None if viewpoint is None else as_numbers(viewpoint, "the viewpoint")
    if eye is not None and (eye.shape not in [(3,), (len(block), 3)] or not np.isfinite(eye).all()):
        raise ClosefitError("a viewpoint is three finite numbers. Give one, or one for each point.")

    results = np.full((len(block), 10), np.nan)
    results[:, 9] = 0
    if len(complete := block.complete()):
        cloud, rows = np.array(complete.values, np.float64, order="C"), complete.positions.copy()
        if np.abs(cloud).max() > 1e150:
            raise too_large_to_square()
        _planes_of_neighbours(cloud, rows, min(k, len(cloud)), radius, _epsilon(source), results)
    normals = results[:, 3:6]
    if eye is not None:
        normals[np.vecdot(normals, eye - block.floats()) < 0] *= -1
    else:
        normals *= signs_without_a_viewpoint(normals, _up(source))[:, None]
    if own:
        given = np.column_stack([as_numbers(cells, "the normals") for cells in block.labels])
        normals[np.vecdot(normals, given) < 0] *= -1
    return _planes(source, results, None)


def _up(source: Source) -> int:
    return source.columns.index(compass_of(source.columns)[0][2])


def _own_normals(table: Source) -> list[str]:
    """The columns of the normals that a table already has."""
    names = {
        re.sub(r"[\W_]", "", name).lower(): name for name in (*table.columns, *table.schema.labels)
    }
    spellings = ([prefix + letter for letter in "xyz"] for prefix in ("n", "normal"))
    return next(([names[key] for key in keys] for keys in spellings if set(keys) <= set(names)), [])


def _stacked(sets: Data) -> tuple[Source, Indices]:
    """All points as one table, and where each set starts."""
    if isinstance(sets, list | tuple) and sets and np.ndim(sets[0]) == 2:
        arrays = [as_numbers(points) for points in sets]
        if all(points.shape[1:] == arrays[0].shape[1:] for points in arrays):
            return ArraySource(np.concatenate(arrays)), np.cumsum([0, *map(len, arrays)])
    elif np.ndim(sets) == 3:
        stack = as_numbers(sets)
        count, size, width = stack.shape
        return ArraySource(stack.reshape(count * size, width)), np.arange(count + 1) * size
    raise ClosefitError(
        f"give sets of points in three dimensions, or a table with {option('groups', '…')}. "
        "For other dimensions, use fit_plane on each set."
    )


def grouped(labels: list[object]) -> tuple[Indices, Indices, tuple[object, ...]]:
    """The order that brings each group together, where each starts then, and their labels."""
    if not labels:
        raise no_rows()
    number: dict[object, int] = {}
    members = np.array([number.setdefault(label, len(number)) for label in labels])
    return np.argsort(members, kind="stable"), np.cumsum([0, *np.bincount(members)]), tuple(number)


def coordinates(table: Source, columns: Columns, exclude: Columns) -> Source:
    """Three columns: those chosen, or else those named as coordinates."""
    source = choose(table, columns, exclude, least=3)
    by_letter = {name.lower(): name for name in source.columns}
    if columns is None and set("xyz") <= set(by_letter):
        return choose(source, [by_letter[letter] for letter in "xyz"])
    if columns is None and (named := by_coordinate_names(source)):
        return named
    if len(source.columns) != 3:
        raise ClosefitError(
            f"these planes need 3 coordinates, not {listing(source.columns)}. "
            f"Choose them with {option('columns', '…')}."
        )
    return source


def _epsilon(source: Source) -> float:
    return max(float(source.schema.epsilon.max()), 2 * EPSILON)


def _planes(source: Source, results: Floats, groups: tuple[object, ...] | None) -> Planes:
    counts = results[:, 9].astype(np.intp)
    return Planes(
        source.columns,
        results[:, :3],
        results[:, 3:6],
        results[:, 6:9],
        counts,
        groups,
        source.schema.notes(),
    )


def _run(kernel: Kernel, points: int, *arguments: Any) -> None:
    with np.errstate(all="ignore"):
        (kernel.interpreted if points <= _HANDFUL else kernel)(*arguments)


def _planes_of_runs(points: Array, starts: Indices, epsilon: float) -> Floats:
    """The plane of the points from each start to the next."""
    results = np.empty((len(starts) - 1, 10))

    def job(first: int) -> None:
        edges = starts[first : first + _JOB + 1]
        rows = points[edges[0] : edges[-1]].astype(np.float64, copy=False)
        room = np.empty((np.diff(edges).max(), 3))
        _run(
            fit_runs,
            len(points),
            rows,
            edges - edges[0],
            epsilon,
            room,
            results[first : first + _JOB],
        )

    run_all(job, range(0, len(results), _JOB))
    return results


def _planes_of_neighbours(
    points: Floats, rows: Indices, k: int, radius: float, epsilon: float, results: Floats
) -> None:
    """Writes each point's plane to its row of `results`. `points` and `rows` get reordered."""
    visits = len(points) * (len(points) if radius else k)
    levels = (len(points) // _LEAF).bit_length() + 1
    spans, boxes = np.zeros((2**levels - 1, 2), np.int64), np.empty((2**levels - 1, 6))
    spans[0, 1] = len(points)
    tree = points, rows, spans, boxes
    # Level by level at the top, and below that a whole subtree for each job.
    shared = min(_SHARED_LEVELS, levels - 1)
    for level in range(shared + 1):
        depth = 1 if level < shared else levels - shared
        run_all(
            partial(_run, split_nodes, visits, *tree, depth),
            range(2**level - 1, 2 ** (level + 1) - 1),
        )

    def job(queries: tuple[int, int]) -> None:
        # Candidates are thinned once there are 2k, which a leaf may overshoot. Within a radius
        # every point may be one, and untouched memory costs nothing.
        most = len(points) + 1 if radius else 2 * k + 4 * _LEAF
        squares, found, moved = np.empty(most), np.empty(most, np.intp), np.empty((most, 3))
        room = squares, found, moved, np.empty(2 * levels, np.intp)  # a node waits per level
        _run(fit_neighbourhoods, visits, *tree, *queries, k, radius, epsilon, *room, results)

    run_all(job, pairwise([*range(0, len(points), _JOB), len(points)]))
