"""The thinnest slab and the thinnest cylinder that hold some points.

The points are given along their own components, with these `spreads`, the longest first.
"""

import numpy as np
import scipy

from closefit.engine import complete
from closefit.types import Array, Floats
from .rounds.starts import hemisphere


def thinnest_direction(points: Floats, spreads: Floats) -> Array:
    """The direction of least width, which is the nearest face of the body of all differences.

    That is grown from inside, where a face is nearer than the best width (van den Bergen, 2001).
    """
    # Hulls are taken with the spreads made equal, where a thin plate is no trouble.
    corners = points[scipy.spatial.ConvexHull(points / spreads).vertices]
    if len(spreads) == 2:
        return _across_thinnest(corners, spreads)

    def spans(directions: Floats) -> Array:
        heights = corners @ directions.T
        return corners[heights.argmax(axis=0)] - corners[heights.argmin(axis=0)]

    at_random = np.random.default_rng(0).normal(size=(20, len(spreads)))
    directions = np.vstack([np.eye(len(spreads)), at_random]) / spreads
    differences = np.vstack([spans(directions), corners[:50] - corners.mean(axis=0)])
    best, least = np.eye(len(spreads))[-1], np.ptp(corners[:, -1])
    while True:
        hull = scipy.spatial.ConvexHull(np.vstack([differences, -differences]) / spreads)
        normals = hull.equations[:, :-1] / spreads
        norms = np.linalg.norm(normals, axis=1)
        depths = -hull.equations[:, -1] / norms
        count = min(int(np.count_nonzero(depths < least * (1 - 1e-12))), 2**24 // len(corners))
        near = np.argsort(depths)[:count]
        directions = normals[near] / norms[near, None]
        fresh = spans(directions)
        widths = np.sum(fresh * directions, axis=1)
        if len(near) and widths.min() < least:
            best, least = directions[widths.argmin()], widths.min()
        grown = np.unique(np.vstack([differences, fresh]), axis=0)
        if len(grown) <= len(np.unique(differences, axis=0)):
            return best
        differences = grown


def _across_thinnest(corners: Floats, spreads: Floats) -> Array:
    """By rotating calipers (Toussaint, 1983), for a polygon's corners in order."""
    edges = np.roll(corners, -1, axis=0) - corners
    turns = np.unwrap(np.arctan2(*(edges / spreads).T[::-1]))
    opposite = np.searchsorted(np.append(turns, turns + 2 * np.pi), turns + np.pi) % len(corners)
    normals = edges[:, ::-1] * [-1, 1] / np.hypot(*edges.T)[:, None]
    return normals[np.abs(np.vecdot(corners[opposite] - corners, normals)).argmin()]


def thinnest_cylinder(points: Floats, spreads: Floats) -> tuple[float, Floats, Floats]:
    """Its diameter, a point on its axis and its direction. A thick cloud gets many starts."""
    starts = [np.array([1.0, 0.0, 0.0])]
    if np.ptp(points[:, 0]) < 20 * np.linalg.norm(points[:, 1:], axis=1).max():
        starts += list(hemisphere(60))
    cylinders = (_cylinder_near(points, start, spreads[0]) for start in starts)
    return min(cylinders, key=lambda cylinder: cylinder[0])


def _cylinder_near(points: Floats, start: Floats, length: float) -> tuple[float, Floats, Floats]:
    """Minimises the radius over the few points that matter, and adds any that stick out."""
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
    best = found.max(), p
    active = np.unique([*np.argsort(found)[-12:], *np.argsort(points @ start)[[0, -1]]])
    for _ in range(100):
        p = scipy.optimize.minimize(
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
