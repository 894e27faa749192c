"""Minimum zones, as ISO 1101 defines flatness and straightness."""

from dataclasses import dataclass, replace

import numpy as np

from closefit.engine.centroid import two_sum
from closefit.engine.solvers import complete, orient
from closefit.errors import ClosefitError
from closefit.methods import checks
from closefit.methods.flat.fit import checked_dim, closest_flat
from closefit.methods.flat.model import Flat
from closefit.methods.result import Result
from closefit.sources import open_rows
from closefit.sources.source import Held
from closefit.types import Array, Columns, Data, Floats


@dataclass(frozen=True, repr=False, eq=False)
class Zone(Result):
    """The narrowest zone that holds all points.

    Attributes:
        width: The distance between two parallel planes or lines, or a cylinder's diameter.
        flat: The middle of the zone. Its `rms` is that of the points about it.
        least_squares_width: The peak-to-valley figure of the closest flat, which is never less.
    """

    width: float
    flat: Flat
    least_squares_width: float


def minimum_zone(
    points: Data,
    dim: int,
    *,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
) -> Zone:
    """Finds the flatness of a plane or the straightness of a line, by perpendicular distance.

    Args:
        points: n points of 2 or 3 coordinates. They are held in memory.
        dim: 1 for a line, 2 for a plane.
        columns: The coordinates to use, by name or position.
        exclude: Columns to leave out.
        missing: For a point with a gap: "drop" it, or raise an "error".
    """
    source = checks.with_gap_rule(open_rows(points, columns, exclude), missing)
    width = len(source.columns)
    if width not in (2, 3):
        raise ClosefitError(f"a minimum zone needs 2 or 3 columns, not {width}. Choose them.")
    if not checked_dim(dim, source):
        raise ClosefitError("a point has no minimum zone. Fit a line or a plane.")
    source = Held(source.gather(), source)
    fitted = closest_flat(source, dim)
    rough = fitted.peak_to_valley(source)
    if fitted.rms <= 1e-15 * fitted.spreads[0]:
        return Zone(rough, fitted, rough)

    axes = np.vstack([fitted.basis, fitted.normals])
    local = source.gather().complete().minus(fitted.point, fitted.point_low) @ axes.T / fitted.rms
    spreads = np.maximum(fitted.spreads / fitted.rms, 1e-3)
    if dim == width - 1:
        normal = _thinnest_direction(local, spreads)
        heights = local @ normal
        size, middle = np.ptp(heights), normal * (heights.max() + heights.min()) / 2
        frame = np.vstack([complete(normal[None], width), normal])
    else:
        size, middle, direction = _thinnest_cylinder(local, spreads)
        frame = np.vstack([direction, complete(direction[None], width)])
    point, low = two_sum(fitted.point, fitted.point_low + middle @ axes * fitted.rms)
    about = np.sqrt(np.mean(np.square((local - middle) @ frame.T), axis=0)) * fitted.rms
    frame = orient(frame @ axes)
    flat = replace(
        fitted, point=point, point_low=low, basis=frame[:dim], normals=frame[dim:], spreads=about
    )
    return Zone(min(float(size * fitted.rms), rough), flat, rough)


def _thinnest_direction(points: Floats, spreads: Floats) -> Array:
    """The direction of least width, which is the nearest face of the body of all differences.

    The body is grown from inside, and only where a face is nearer than the best width so far.
    """
    from scipy.spatial import ConvexHull

    # Hulls are taken with the spreads made equal, where a thin plate is no trouble.
    corners = points[ConvexHull(points / spreads).vertices]

    def spans(directions: Floats) -> Array:
        heights = corners @ directions.T
        return corners[heights.argmax(axis=0)] - corners[heights.argmin(axis=0)]

    directions = (
        np.vstack([np.eye(len(spreads)), np.random.default_rng(0).normal(size=(20, len(spreads)))])
        / spreads
    )
    differences = np.vstack([spans(directions), corners[:50] - corners.mean(axis=0)])
    best, least = np.eye(len(spreads))[-1], np.ptp(corners[:, -1])
    while True:
        hull = ConvexHull(np.vstack([differences, -differences]) / spreads)
        normals = hull.equations[:, :-1] / spreads
        lengths = np.linalg.norm(normals, axis=1)
        depths = -hull.equations[:, -1] / lengths
        near = np.argsort(depths)[
            : min(np.count_nonzero(depths < least * (1 - 1e-12)), 2**24 // len(corners))
        ]
        directions = normals[near] / lengths[near, None]
        fresh = spans(directions)
        widths = np.sum(fresh * directions, axis=1)
        if len(near) and widths.min() < least:
            best, least = directions[widths.argmin()], widths.min()
        grown = np.unique(np.vstack([differences, fresh]), axis=0)
        if len(grown) <= len(np.unique(differences, axis=0)):
            return best
        differences = grown


def _thinnest_cylinder(points: Floats, spreads: Floats) -> tuple[float, Floats, Floats]:
    """Its diameter, a point on its axis and its direction. A stubby cloud gets many starts."""
    starts = [np.array([1.0, 0.0, 0.0])]
    if np.ptp(points[:, 0]) < 20 * np.linalg.norm(points[:, 1:], axis=1).max():
        heights, turns = (np.arange(60) + 0.5) / 60, np.arange(60) * np.pi * (3 - np.sqrt(5))
        radii = np.sqrt(1 - heights**2)
        starts += list(np.column_stack([heights, radii * np.cos(turns), radii * np.sin(turns)]))
    return min(
        (_cylinder_near(points, start, spreads[0]) for start in starts), key=lambda found: found[0]
    )


def _cylinder_near(points: Floats, start: Floats, length: float) -> tuple[float, Floats, Floats]:
    """Minimises the radius over the few points that matter, and adds any that stick out."""
    from scipy.optimize import minimize

    across = complete(start[None], 3)

    def axis(p: Floats) -> tuple[Floats, Floats]:
        direction = start + p[2:4] @ across / length
        return p[:2] @ across, direction / np.linalg.norm(direction)

    def squares(p: Floats, rows: Floats) -> Array:
        through, direction = axis(p)
        moved = rows - through
        return np.square(moved - np.outer(moved @ direction, direction)).sum(axis=1)

    def room(p: Floats) -> Array:
        return p[4] - squares(p, points[active])

    p = np.zeros(5)
    found = squares(p, points)
    best, active = (
        (found.max(), p),
        np.unique([*np.argsort(found)[-12:], *np.argsort(points @ start)[[0, -1]]]),
    )
    for _ in range(100):
        p = minimize(
            lambda p: p[4],
            [*p[:4], found.max()],
            method="SLSQP",
            jac="3-point",
            constraints={"type": "ineq", "fun": room},
            options={"ftol": 1e-14, "maxiter": 200},
        ).x
        found = squares(p, points)
        best = min(best, (found.max(), p), key=lambda pair: pair[0])
        if found.argmax() in active:
            break
        active = np.union1d(active, np.argsort(found)[-4:])
    return 2 * float(np.sqrt(best[0])), *axis(best[1])
