"""`fit_planes` and `local_planes`."""

import numpy as np
from numpy.typing import ArrayLike

from closefit import arguments
from closefit.errors import ClosefitError, listing, option, too_large_to_square
from closefit.inputs import open_source, with_gap_rule
from closefit.methods.geometry.planes.jobs import planes_of_neighbours, planes_of_runs
from closefit.methods.geometry.planes.result import Planes
from closefit.sources import Source, choose, names_in, no_rows
from closefit.sources.arrays import ArraySource, as_numbers
from closefit.sources.labels import labels_in, with_labels
from closefit.types import EPSILON, Columns, Data, Floats, Indices


def fit_planes(
    points: Data,
    *,
    groups: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
) -> Planes:
    """Fits one plane to each of many sets of points.

    Args:
        points: A (p, n, 3) stack or a list of (n, 3) arrays; with `groups`, a table of points.
        groups: A label for each point, or the name of a column. Planes come in the order in which
            their labels first appear.
        columns: The three coordinates, by name or position.
        exclude: Columns to leave out.
        missing: For a point with a gap: "drop" it, or raise an "error".
    """
    if groups is None:
        table, starts = _stacked(points)
        source = with_gap_rule(_coordinates(table, columns, exclude), missing)
        rows, names = source.gather().values, None
    else:
        table = open_source(points)
        own = [groups] if isinstance(groups, str) and groups in table.columns else []
        source = with_gap_rule(
            _coordinates(table, columns, names_in(table, exclude) + own), missing
        )
        block = with_labels(source, groups).gather().finite()
        order, starts, names = _grouped(labels_in(block))
        rows = block.values[order]
    results = planes_of_runs(rows, starts.astype(np.int64), _epsilon(source))
    # Infinity shows only as an invalid plane, so sound data is not searched for it.
    if np.isnan(results[:, 3]).any() and (infinite := np.isinf(rows).any(axis=1)).any():
        plane = np.searchsorted(starts, infinite.argmax(), "right") - 1
        raise ClosefitError(f"set {plane} (counting from 0) has an infinite value. Correct it.")
    return _planes(source, results, names)


def local_planes(
    points: Data,
    k: int = 20,
    radius: float | None = None,
    *,
    viewpoint: ArrayLike | None = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
) -> Planes:
    """Fits a plane at every point of a cloud, to the point's neighbours and itself.

    Args:
        points: n points in three dimensions. One with a gap is no neighbour, and has no plane.
        k: The size of each neighbourhood.
        radius: Instead of `k`: take all points within this distance.
        viewpoint: Turn the normals toward this point, or toward one per point, and not up.
        columns: The three coordinates, by name or position.
        exclude: Columns to leave out.
        missing: For a point with a gap: "drop" it, or raise an "error".
    """
    k = arguments.whole_number("k", k, 3)
    radius = 0.0 if radius is None else arguments.positive("radius", radius)
    source = with_gap_rule(_coordinates(open_source(points), columns, exclude), missing)
    block = source.gather()
    eye = None if viewpoint is None else as_numbers(viewpoint, "the viewpoint")
    if eye is not None and (eye.shape not in [(3,), (len(block), 3)] or not np.isfinite(eye).all()):
        raise ClosefitError("a viewpoint is three finite numbers. Give one, or one for each point.")

    results = np.full((len(block), 10), np.nan)
    results[:, 9] = 0
    if len(complete := block.complete()):
        cloud, rows = np.array(complete.values, np.float64, order="C"), complete.positions.copy()
        if np.abs(cloud).max() > 1e150:
            raise too_large_to_square()
        planes_of_neighbours(cloud, rows, min(k, len(cloud)), radius, _epsilon(source), results)
    normals = results[:, 3:6]
    facing = normals[:, 2] if eye is None else np.vecdot(normals, eye - block.floats())
    normals *= np.where(facing < -1e-12, -1.0, 1.0)[:, None]  # a wall keeps the usual sign
    return _planes(source, results, None)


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


def _grouped(labels: list[object]) -> tuple[Indices, Indices, tuple[object, ...]]:
    """The order that brings each group together, where each starts then, and their labels."""
    if not labels:
        raise no_rows()
    number: dict[object, int] = {}
    members = np.array([number.setdefault(label, len(number)) for label in labels])
    return np.argsort(members, kind="stable"), np.cumsum([0, *np.bincount(members)]), tuple(number)


def _coordinates(table: Source, columns: Columns, exclude: Columns) -> Source:
    """Three columns: those chosen, or else those called x, y and z."""
    source = choose(table, columns, exclude)
    by_letter = {name.lower(): name for name in source.columns}
    if columns is None and set("xyz") <= set(by_letter):
        return choose(source, [by_letter[letter] for letter in "xyz"])
    if len(source.columns) != 3:
        raise ClosefitError(
            f"these planes need 3 coordinates, not {listing(source.columns)}. "
            f"Choose them with {option('columns', '…')}, or use fit_plane for other dimensions."
        )
    return source


def _epsilon(source: Source) -> float:
    return max(float(source.schema.epsilon.max()), 2 * EPSILON)


def _planes(source: Source, results: Floats, groups: tuple[object, ...] | None) -> Planes:
    counts = results[:, 9].astype(np.intp)
    return Planes(source.columns, results[:, :3], results[:, 3:6], results[:, 6:9], counts, groups)
