"""Starts for the descent, from algebraic fits, so that the user gives none."""

from functools import cache

import numpy as np

from closefit.engine import nonzero
from closefit.types import Floats
from .descent import descend, misfit
from .surfaces import Cone, Sphere, Surface, frame_about

_APART = np.cos(np.radians(8))


def starts(
    kind: str, points: Floats, count: int, directions: int = 1500, nominal: Floats | None = None
) -> list[Surface]:
    """Up to about so many, the likeliest first; or the one along a nominal axis."""
    mean = points.mean(axis=1)
    moved = points - mean[:, None]
    if kind in ("circle", "sphere"):
        (centre,), (radius,) = _taubin(moved[None])
        # With much noise on a short arc, the centre may be on either side.
        return [Sphere(mean + side * centre, radius) for side in (1, -1)[:count]]
    own = np.linalg.svd(moved, full_matrices=False)
    # A thin tube or a shallow patch needs its axis finely, so the grid is also taken in its shape.
    grid = hemisphere(directions // 3)
    shaped = [grid * own.S @ own.U.T, grid / np.maximum(own.S, 1e-3 * own.S[0]) @ own.U.T]
    axes = np.vstack([own.U.T, grid, *shaped] if nominal is None else [nominal])
    axes /= nonzero(np.linalg.norm(axes, axis=1, keepdims=True))
    frames = frame_about(axes)
    local = frames @ moved
    centres = _cone_centres(local) if kind == "cone" else _taubin(local[:, :2])[0]
    radii, heights = np.hypot(*(local[:, :2] - centres[:, :, None]).swapaxes(0, 1)), local[:, 2]
    rises = radii - radii.mean(axis=1, keepdims=True)
    spread = np.vecdot(heights, heights) - np.vecdot(rises, rises)
    angles = np.arctan2(2 * np.vecdot(rises, heights), spread) / 2 * (kind == "cone")
    deviations = rises * np.cos(angles)[:, None] - heights * np.sin(angles)[:, None]
    costs, chosen = np.vecdot(deviations, deviations), list[int]()
    while len(chosen) < count and np.isfinite(costs).any():
        chosen.append(best := int(np.argmin(costs)))
        costs[np.abs(axes @ axes[best]) > _APART] = np.inf
    reaches = radii.mean(axis=1) * np.cos(angles)
    return [
        Cone.about(
            mean + centres[i] @ frames[i, :2], axes[i], reaches[i], angles[i], kind == "cone"
        )
        for i in dict.fromkeys(chosen + [0, 1, 2] * (count > 1 and nominal is None))
    ]


def closest(
    kind: str, points: Floats, roots: Floats | None, nominal: Floats | None
) -> list[tuple[Surface, Floats]]:
    """The best of many descents on a few points, of which the leaders go on to more.

    Where those are all the points, the other minima follow it.
    """
    order, size = np.random.default_rng(0), points.shape[1]

    def some(count: int) -> tuple[Floats, Floats | None]:
        picks = order.choice(size, count, replace=False) if count < size else slice(None)
        return points[:, picks], None if roots is None else roots[picks]

    few = some(200)
    tried = starts(kind, few[0], 16 if size < 40 or kind == "cone" else 6, nominal=nominal)
    found = sorted((descend(start, *few, 1e-3, 40) for start in tried), key=misfit)
    distinct = [
        each
        for i, each in enumerate(found)
        if not i or misfit(each) > 1.0001 * misfit(found[i - 1])
    ]
    more = some(10_000)
    leaders = [each[0] for each in distinct[:4] if misfit(each) <= 2 * misfit(found[0])]
    best = min((descend(start, *more, 1e-4, 300) for start in leaders), key=misfit)
    return [
        descend(best[0], points, roots, 1e-11 if size < 10_000 else 1e-9),
        *found * (size <= 200),
    ]


@cache
def hemisphere(count: int) -> Floats:
    heights, turns = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([heights, radii * np.cos(turns), radii * np.sin(turns)])


def _taubin(stack: Floats) -> tuple[Floats, Floats]:
    """The centres and radii for sets of centred points, with little bias on arcs (Taubin, 1991)."""
    squares = np.square(stack).sum(axis=1, keepdims=True)
    sizes = np.sqrt(nonzero(squares.mean(axis=2)))
    terms = np.concatenate([(squares - sizes[:, None] ** 2) / (2 * sizes[:, None]), stack], axis=1)
    weights = np.linalg.eigh(terms @ terms.mT)[1][:, :, 0]
    curvatures = np.copysign(np.maximum(np.abs(weights[:, :1]), 1e-7), weights[:, :1]) / sizes
    return -weights[:, 1:] / curvatures, 1 / np.abs(curvatures[:, 0])


def _cone_centres(local: Floats) -> Floats:
    """About a cone's axis, the squared radius is a quadratic in the height."""
    x, y, heights = local.swapaxes(0, 1)
    terms = np.stack([2 * x, 2 * y, np.ones(x.shape), heights, heights**2], axis=1)
    gram = terms @ terms.mT
    gram += np.eye(5) * (1e-12 * gram + 1e-30)
    centres: Floats = np.linalg.solve(gram, terms @ (x * x + y * y)[:, :, None])[:, :2, 0]
    return centres
