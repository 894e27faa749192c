"""The closest plane to a few points in three dimensions, quickly enough to fit millions."""

import math

from closefit.engine.vectors import TIED
from closefit.runtime.compiling import fusing, given, held, inner, kernel
from closefit.types import EPSILON, Floats, Indices

Vector = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]
Axes = tuple[Vector, Vector, Vector]

_THIN = 1e-3
"""Below this ratio of variances, the points are measured again along the axes found."""


@inner
def offset(points: Floats, i: int, origin: Vector) -> Vector:
    """Point i, seen from the origin."""
    return points[i, 0] - origin[0], points[i, 1] - origin[1], points[i, 2] - origin[2]


@fusing
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@fusing
def _turn(
    pp: float, qq: float, pq: float, rp: float, rq: float, p: Vector, q: Vector
) -> tuple[float, float, float, float, Vector, Vector]:
    """Jacobi's rotation, which makes the entry pq zero."""
    half = (qq - pp) / 2
    t = pq / (half + math.copysign(math.sqrt(half * half + pq * pq), half)) if pq else 0.0
    c = 1 / math.sqrt(1 + t * t)
    s = t * c
    turned_p = c * p[0] - s * q[0], c * p[1] - s * q[1], c * p[2] - s * q[2]
    turned_q = s * p[0] + c * q[0], s * p[1] + c * q[1], s * p[2] + c * q[2]
    return pp - t * pq, qq + t * pq, c * rp - s * rq, s * rp + c * rq, turned_p, turned_q


@inner
def _diagonalised(gram: Symmetric, axes: Axes) -> tuple[Vector, Axes]:
    """The eigenvalues, descending, and the axes turned to the eigenvectors."""
    (xx, yy, zz, xy, xz, yz), (u, v, w) = gram, axes
    for _ in range(12):
        if xy * xy <= 1e-30 * xx * yy and xz * xz <= 1e-30 * xx * zz and yz * yz <= 1e-30 * yy * zz:
            break
        xx, yy, xz, yz, u, v = _turn(xx, yy, xy, xz, yz, u, v)
        xx, zz, xy, yz, u, w = _turn(xx, zz, xz, 0.0, yz, u, w)
        yy, zz, xy, xz, v, w = _turn(yy, zz, yz, xy, 0.0, v, w)
        xx, yy, zz, yz = abs(xx), abs(yy), abs(zz), 0.0
    if xx < yy:
        xx, yy, u, v = yy, xx, v, u
    if yy < zz:
        yy, zz, v, w = zz, yy, w, v
    if xx < yy:
        xx, yy, u, v = yy, xx, v, u
    return (xx, yy, zz), (u, v, w)


@fusing
def _gram_along(moved: Floats, count: int, mean: Vector, axes: Axes, gain: float) -> Symmetric:
    """The Gram matrix of the centred points' coordinates along the axes, times gain²."""
    u, v, w = axes
    xx = yy = zz = xy = xz = yz = 0.0
    for i in range(count):
        at = offset(moved, i, mean)
        at = gain * at[0], gain * at[1], gain * at[2]
        x, y, z = dot(at, u), dot(at, v), dot(at, w)
        xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
        xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
    return xx, yy, zz, xy, xz, yz


@inner
def fit_plane(
    moved: Floats, count: int, origin: Vector, epsilon: float, out: Floats, row: int
) -> None:
    """Fits the first `count` points, which are given from `origin`, one of them.

    Writes the mean, the normal (NaN if the points define no plane), the variances and the count.
    """
    if count < 1:
        for j in range(9):
            out[row, j] = math.nan
        out[row, 9] = 0
        return
    x = y = z = size = 0.0
    for i in range(count):
        x, y, z = x + moved[i, 0], y + moved[i, 1], z + moved[i, 2]
        size = max(size, abs(moved[i, 0]) + abs(moved[i, 1]) + abs(moved[i, 2]))
    mean, size = (x / count, y / count, z / count), size or 1.0
    axes = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    values, axes = _diagonalised(_gram_along(moved, count, mean, axes, 1 / size), axes)
    if values[2] < _THIN * values[0]:
        values, axes = _diagonalised(_gram_along(moved, count, mean, axes, 1 / size), axes)

    # As for one plane: the second spread must exceed the third by more than rounding can make.
    rounding = 10 * EPSILON * math.sqrt(values[0])
    noise = 0.0
    for j in range(3):
        noise += abs(axes[1][j]) * epsilon * (abs(origin[j]) / size + 1) * math.sqrt(count)
    valid = math.sqrt(values[1]) * (1 - 4e-12) - math.sqrt(values[2]) > noise + rounding
    a, b, c = axes[2]
    tied = (1 - TIED) * max(abs(a), abs(b), abs(c))
    deciding = a if abs(a) >= tied else b if abs(b) >= tied else c
    sign = math.copysign(1.0, deciding) if valid else math.nan
    for j in range(3):
        squares = values[j] * size * size if values[j] > rounding * rounding else 0.0
        out[row, j] = origin[j] + mean[j]
        out[row, 3 + j] = sign * axes[2][j] + 0.0
        out[row, 6 + j] = squares / (count - 1) if count > 1 else math.nan
    out[row, 9] = count


@kernel(given(2), given(1, "int64"), "float64", held(2), held(2))
def fit_runs(points: Floats, starts: Indices, epsilon: float, moved: Floats, out: Floats) -> None:
    """Fits the points from each start to the next, less those with a gap. `moved` is room."""
    for row in range(len(out)):
        count, origin = 0, (math.nan, math.nan, math.nan)
        for i in range(starts[row], starts[row + 1]):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            if not math.isnan(x + y + z):
                origin = origin if count else (x, y, z)
                moved[count, 0], moved[count, 1], moved[count, 2] = offset(points, i, origin)
                count += 1
        fit_plane(moved, count, origin, epsilon, out, row)
