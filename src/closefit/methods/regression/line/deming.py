"""Deming's line: Pearson's, after stretching x until both errors are equal."""

from typing import NamedTuple

import numpy as np

from closefit import arguments
from closefit.errors import ClosefitError
from closefit.types import Array, Columns, Data, Floats, Mask, Missing
from .points import no_best_line, read_points
from .result import StraightLine

_MOST_REFITS = 1000
"""The weighted jackknife leaves out so many groups, which gives its errors to 1/√2000, or 2%."""
_SETTLED = 1e-12
"""Reweighting ends when the slope changes by less than this share: some thousand roundings."""
_MOST_STEPS = 200
"""Enough to settle even if each step takes only a seventh off the change."""


def deming(
    x: Data,
    y: Data,
    ratio: float = 1,
    *,
    weighted: bool = False,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
) -> StraightLine:
    """Fits a line for a known ratio of errors (Deming, 1943), with jackknife standard errors.

    Args:
        x: (n,), or a table.
        y: (n,), or the name of the table's column.
        ratio: The variance of x's error over that of y's.
        weighted: Errors grow in proportion to the values, which must be positive (Linnet, 1990).
        columns: The table's column for x, where it has others.

    The other arguments mean what they do in `pca`.

    Returns:
        The line, with its errors.

    Raises:
        ClosefitError: If the best line is vertical or not unique.

    Examples:
        >>> round(cf.deming("examples/pearson.csv", "y").slope, 4)
        -0.5456
    """
    ratio = arguments.positive("ratio", ratio)
    given = read_points(x, y, fewest=3, columns=columns, exclude=exclude, missing=missing)
    xs, ys = given.values
    if weighted:
        given.require((xs > 0) & (ys > 0), "a weighted Deming fit needs values above 0")
    points = _Centred.of(xs, ys)

    with np.errstate(divide="ignore", invalid="ignore"):
        if weighted:
            fit, refits = _weighted_jackknife(points, ratio)
        else:
            fit, refits = _jackknife(points, ratio)
    slope, height, weights = fit
    if not np.isfinite(slope):
        raise no_best_line()

    slope_error, pivot, height_error = _jackknife_errors(refits)
    misfits = points.v - height - slope * points.u
    return StraightLine(
        method="weighted deming" if weighted else "deming",
        **given.provenance,
        slope=float(slope),
        slope_error=slope_error,
        pivot=float(points.x_mean + pivot),
        height=float(points.y_mean + height + slope * pivot),
        height_error=height_error,
        mswd=float(weights @ misfits**2 / (1 + ratio * slope**2) / (len(xs) - 2)),
    )


class _Centred(NamedTuple):
    """Points (u, v) about their mean, and the six terms that each adds to the sums of `_line`."""

    x_mean: float
    y_mean: float
    u: Floats
    v: Floats
    terms: Floats

    @classmethod
    def of(cls, xs: Floats, ys: Floats) -> "_Centred":
        u, v = xs - xs.mean(), ys - ys.mean()
        terms = np.array([np.ones(len(u)), u, v, u * u, v * v, u * v])
        return cls(xs.mean(), ys.mean(), u, v, terms)


class _Fit(NamedTuple):
    """A line by its slope and its height at u = 0, and the weights of the points."""

    slope: float
    height: float
    weights: Floats


def _line(sums: Floats, ratio: float) -> tuple[Array, Array]:
    """The slope and the height at u = 0, for one set of sums or for many."""
    count, su, sv, suu, svv, suv = sums
    uu = suu - su * su / count
    vv = svv - sv * sv / count
    uv = suv - su * sv / count
    excess = ratio * vv - uu
    root = np.hypot(excess, 2 * np.sqrt(ratio) * uv)
    # Two forms of one root of a quadratic. Each is free of cancellation on its side.
    slope = np.where(excess > 0, (excess + root) / (2 * ratio * uv), 2 * uv / (root - excess))
    return slope, (sv - slope * su) / count


def _jackknife(points: _Centred, ratio: float) -> tuple[_Fit, Floats]:
    """The fit, and the (2, n) slopes and heights without each point in turn."""
    sums = points.terms.sum(axis=1)
    slope, height = _line(sums, ratio)
    refits = np.array(_line(sums[:, None] - points.terms, ratio))
    return _Fit(slope, height, np.ones(len(points.u))), refits


def _weighted_jackknife(points: _Centred, ratio: float) -> tuple[_Fit, Floats]:
    """The weighted fit, and the slopes and heights without each point, or group of points."""
    n = len(points.u)
    fit = _reweighted(points, ratio, kept=np.ones(n, bool), weights=np.ones(n))
    groups = np.arange(n) % _MOST_REFITS
    refits = (
        _reweighted(points, ratio, kept=groups != group, weights=fit.weights)
        for group in np.unique(groups)
    )
    return fit, np.transpose([(refit.slope, refit.height) for refit in refits])


def _reweighted(points: _Centred, ratio: float, *, kept: Mask, weights: Floats) -> _Fit:
    """Fits, and weighs each point by one over its squared true value, until the line settles."""
    x_mean, y_mean, u, v, terms = points
    last_slope = np.inf
    for _ in range(_MOST_STEPS):
        slope, height = _line(terms @ (weights * kept), ratio)
        still_moves = abs(slope - last_slope) > _SETTLED * abs(slope)  # which NaN does not
        if not still_moves:
            return _Fit(float(slope), float(height), weights)
        y_error = (v - height - slope * u) / (1 + ratio * slope**2)
        true_x = x_mean + u + ratio * slope * y_error
        true_y = y_mean + v - y_error
        weights = ((1 + ratio) / (true_x + ratio * true_y)) ** 2
        last_slope = slope
    raise ClosefitError("the weighted Deming fit does not settle. Fit it without weights.")


def _jackknife_errors(refits: Floats) -> tuple[float, float, float]:
    """The slope's standard error, the pivot, and the standard error of the height there."""
    slopes, heights = refits
    # Where one point alone fixes the line, a refit has no slope and the errors are unknown.
    refits = np.where(np.isfinite(slopes), [slopes, heights], np.nan)
    slope_shifts, height_shifts = refits - refits.mean(axis=1, keepdims=True)
    slope_squares = slope_shifts @ slope_shifts
    pivot = 0.0
    if slope_squares > 0:
        pivot = -(slope_shifts @ height_shifts) / slope_squares
    inflation = (len(slopes) - 1) / len(slopes)
    height_error = np.sqrt(inflation) * np.linalg.norm(height_shifts + pivot * slope_shifts)
    return float(np.sqrt(inflation * slope_squares)), pivot, float(height_error)
