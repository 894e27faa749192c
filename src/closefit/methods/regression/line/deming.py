"""Deming's line: Pearson's, after stretching x until both errors are equal."""

import numpy as np

from closefit import arguments
from closefit.errors import ClosefitError
from closefit.types import Array, Columns, Data, Floats, Missing
from .points import no_best_line, points
from .result import StraightLine

_MOST_GROUPS = 1000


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
    given = points(3, missing, columns, exclude, x=x, y=y)
    xs, ys = given.values
    n = len(xs)
    if weighted:
        given.require((xs > 0) & (ys > 0), "a weighted Deming fit needs values above 0")
    centre = xs.mean(), ys.mean()
    u, v = xs - centre[0], ys - centre[1]

    with np.errstate(divide="ignore", invalid="ignore"):
        if weighted:
            slope, height, weights = _reweighted(u, v, centre, ratio, np.ones(n))
            groups = np.arange(n) % _MOST_GROUPS  # one point each, unless there are very many
            subsets = (groups != group for group in np.unique(groups))
            refits = [_reweighted(u, v, centre, ratio, kept, weights)[:2] for kept in subsets]
            slopes, heights = np.transpose(refits)
        else:
            weights, terms = np.ones(n), _terms(u, v)
            slope, height = _line(terms.sum(axis=1), ratio)
            slopes, heights = _line(terms.sum(axis=1)[:, None] - terms, ratio)
    if not np.isfinite(slope):
        raise no_best_line()

    # Where one point alone fixes the line, a refit has no slope and the errors are unknown.
    refitted = np.where(np.isfinite(slopes), [slopes, heights], np.nan)
    slope_shifts, height_shifts = refitted - refitted.mean(axis=1, keepdims=True)
    inflation = (len(slopes) - 1) / len(slopes)
    slope_squares = slope_shifts @ slope_shifts
    pivot = -(slope_shifts @ height_shifts) / slope_squares if slope_squares > 0 else 0.0
    height_error = np.sqrt(inflation) * np.linalg.norm(height_shifts + pivot * slope_shifts)
    misfits = v - height - slope * u
    return StraightLine(
        method="weighted deming" if weighted else "deming",
        **given.fields,
        slope=float(slope),
        slope_error=float(np.sqrt(inflation * slope_squares)),
        pivot=float(centre[0] + pivot),
        height=float(centre[1] + height + slope * pivot),
        height_error=float(height_error),
        mswd=float(weights @ misfits**2 / (1 + ratio * slope**2) / (n - 2)),
    )


def _terms(u: Floats, v: Floats) -> Floats:
    """What each point adds to the sums that `_line` takes. The points are centred already."""
    return np.array([np.ones(len(u)), u, v, u * u, v * v, u * v])


def _line(sums: Floats, ratio: float) -> tuple[Array, Array]:
    """The slope and the height at u = 0, for one set of sums or for many."""
    count, su, sv, suu, svv, suv = sums
    uu, vv, uv = suu - su * su / count, svv - sv * sv / count, suv - su * sv / count
    excess = ratio * vv - uu
    root = np.hypot(excess, 2 * np.sqrt(ratio) * uv)
    # Two forms of one root of a quadratic; each is free of cancellation on its side.
    slope = np.where(excess > 0, (excess + root) / (2 * ratio * uv), 2 * uv / (root - excess))
    return slope, (sv - slope * su) / count


def _reweighted(
    u: Floats,
    v: Floats,
    centre: tuple[float, float],
    ratio: float,
    kept: Array,
    weights: Floats | None = None,
) -> tuple[float, float, Floats]:
    """Fits and reweighs by the squared true values until the line settles."""
    terms, last = _terms(u, v), np.inf
    weights = np.ones(len(u)) if weights is None else weights
    for _ in range(200):
        slope, height = _line(terms @ (weights * kept), ratio)
        if not abs(slope - last) > 1e-12 * abs(slope):
            return float(slope), float(height), weights
        move = (v - height - slope * u) / (1 + ratio * slope**2)
        true_x, true_y = centre[0] + u + ratio * slope * move, centre[1] + v - move
        weights, last = ((1 + ratio) / (true_x + ratio * true_y)) ** 2, slope
    raise ClosefitError("the weighted Deming fit does not settle. Fit it without weights.")
