"""Seeded data with correlated columns and a mean, and reference answers for it."""

import numpy as np

from closefit.types import Floats


def cloud(rows: int, spreads: Floats, seed: int = 0) -> Floats:
    """Normal rows with these deviations along random axes, about a mean of several units."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((len(spreads),) * 2))[0]
    return rng.standard_normal((rows, len(spreads))) * spreads @ axes + rng.uniform(2, 9, len(axes))


def mixed(rows: int, width: int, seed: int = 0) -> Floats:
    """Noise times a random square matrix, which has a few thin directions."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, width)) @ rng.standard_normal((width, width)) + 5


def survey_plane(rows: int, seed: int = 0) -> Floats:
    """A tilted 100 m patch with 1 mm of noise, in UTM coordinates."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 100, rows), rng.uniform(0, 60, rows)
    z = 0.3 * x - 0.2 * y + rng.normal(0, 1e-3, rows)
    return np.column_stack([x + 5e5, y + 5e6, z + 300])


def reference_squares(rows: Floats) -> Floats:
    """The eigenvalues of the Gram matrix: an SVD's axes, measured again in long double."""
    wide = np.longdouble if rows.shape[1] <= 100 else np.float64
    centred = rows.astype(wide) - rows.astype(wide).mean(axis=0)
    centred -= centred.mean(axis=0)
    axes = np.linalg.svd(centred.astype(np.float64), full_matrices=False)[2]
    return np.square(centred @ axes.T.astype(wide)).sum(axis=0).astype(np.float64)


def digits(found: Floats, truth: Floats) -> str:
    """The correct digits of the worst value."""
    error = np.abs(np.asarray(found, np.float64) / truth[: len(found)] - 1).max()
    return f"{np.clip(-np.log10(max(error, 1e-16)), 0, 16) + 0:.1f} digits"


def angle(found: Floats, truth: Floats) -> float:
    """The largest angle, in radians, between the spans of two sets of orthonormal rows."""
    found = np.asarray(found, np.float64)
    return float(np.arcsin(min(np.linalg.norm(found - found @ truth.T @ truth, 2), 1)))


def room(count: int, noise: float = 0.002) -> tuple[Floats, np.ndarray]:
    """Six sides, a table, a ramp, a board 20 mm off a wall and 2% clutter, with their labels."""
    rng, (x, y, z) = np.random.default_rng(0), np.diag([6.0, 4.0, 2.7])
    faces = np.array(  # a corner and two edges
        [
            *([0 * x, a, b] for a, b in [(x, y), (x, z), (y, z)]),
            *([corner, a, b] for corner, a, b in [(z, x, y), (y, x, z), (x, y, z)]),
            [[1, 1.5, 0.75], x / 4, y / 4],
            [[3.5, 1, 0.2], [1.5, 0, 0.8], y / 3],
            [[2, 0.02, 1], x / 4, z / 3],
        ]
    )
    areas = np.linalg.norm(np.cross(faces[:, 1], faces[:, 2]), axis=1)
    which = rng.choice(len(faces), count, p=areas / areas.sum())
    corners, across, along = faces[which].swapaxes(0, 1)
    points = corners + rng.random((count, 1)) * across + rng.random((count, 1)) * along
    which[clutter := rng.random(count) < 0.02] = -1
    points[clutter] = rng.random((clutter.sum(), 3)) * (x + y + z)
    return rng.normal(points, noise), which
