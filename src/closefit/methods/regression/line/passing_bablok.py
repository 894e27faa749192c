"""The line of Passing and Bablok: a median of slopes, which outliers do not move."""

import math
from dataclasses import replace

import numpy as np
import scipy

from closefit.display import interval
from closefit.errors import ClosefitError, counted
from closefit.sources.sampling import evenly_spaced
from closefit.types import Columns, Data, Floats, Missing
from .points import no_best_line, points
from .result import StraightLine
from .slopes import slopes_around_median

MOST_POINTS = 50_000
_LEVELS = np.array([0.5, 0.68, 0.8, 0.9, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999])
_USUAL = 4


def passing_bablok(
    x: Data, y: Data, *, columns: Columns = None, exclude: Columns = None, missing: Missing = "drop"
) -> StraightLine:
    """Compares two methods in the same units, whatever their errors (Passing and Bablok, 1983).

    The arguments are those of `deming`. There may be up to 50,000 points.

    Returns:
        The line, with intervals from ranks. Those that would cover too seldom are widened.

    Raises:
        ClosefitError: If y does not rise with x, or there are over 50,000 points.

    Examples:
        >>> round(cf.passing_bablok([1, 2, 3, 4, 5, 6, 7], [2, 4, 6, 8, 10, 12, 30]).slope, 6)
        2.0
    """
    given = points(3, missing, columns, exclude, x=x, y=y)
    (xs, ys), n = given.values, len(given.block)
    if n > MOST_POINTS:
        raise ClosefitError(
            f"{counted(n, 'point')} are too many for all their pairs. "
            f"Give at most {MOST_POINTS:,}, or use Deming's line."
        )
    if np.corrcoef(xs.argsort().argsort(), ys.argsort().argsort())[0, 1] <= 0 or not np.ptp(ys):
        raise ClosefitError("y does not rise with x, as two methods would. Use Deming's line.")
    # Kendall's τ has this standard deviation, in ranks of slopes.
    normal = scipy.special.ndtri((1 + _LEVELS) / 2)
    reaches = np.round(normal * math.sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2
    slopes = slopes_around_median(xs, ys, reaches[-1] + 1)
    middle = (slopes.count + 1) / 2
    (slope,) = slopes.at(np.array([middle]))
    if not np.isfinite(slope):
        raise no_best_line()
    lower, upper = slopes.at(middle - reaches), slopes.at(middle + reaches)
    lower[middle - reaches < 1] = -np.inf

    def intercept(slope: float) -> float:
        return float(np.median(ys - slope * xs)) if np.isfinite(slope) else -slope

    intercepts = np.sort([list(map(intercept, bounds)) for bounds in (upper, lower)], axis=0)
    residuals = ys - slope * xs - intercept(slope)
    per_rank = (upper - lower)[_USUAL] / (2 * reaches[_USUAL])
    slope_error, pivot, height_error = _errors(xs, residuals, xs + ys / (slope or 1.0), per_rank)
    intercept_error = math.hypot(height_error, slope_error * pivot)
    slopes_within, slope_notes = _widened("slope", np.array([lower, upper]), slope, slope_error, n)
    intercepts, notes = _widened("intercept", intercepts, intercept(slope), intercept_error, n)
    step_error = _step_error(np.abs(residuals), 1e-9 * np.abs(ys).max())
    line = StraightLine(
        method="passing-bablok",
        **given.fields,
        slope=float(slope),
        slope_error=math.hypot(slope_error, step_error / np.ptp(xs)),
        pivot=float(pivot),
        height=float(intercept(slope) + slope * pivot),
        height_error=math.hypot(height_error, step_error),
        mswd=float((np.median(np.abs(residuals)) / 0.6745) ** 2 / (1 + slope**2)),
        bounds=np.column_stack([_LEVELS, *slopes_within, *intercepts]),
    )
    return replace(line, notes=(*line.notes, *slope_notes, *notes))


def _widened(
    name: str, bounds: Floats, estimate: float, error: float, n: int
) -> tuple[Floats, list[str]]:
    """The paper's lower and upper bounds, unless the standard error shows them to be too close.

    Its slope's take the errors as alike, and its intercept's leave out the error of the height.
    """
    usual, by_chance = bounds[:, _USUAL], 1.04 + 0.6 / math.sqrt(n)  # as the two widths differ
    if not 0 < by_chance * (usual[1] - usual[0]) < 2 * 1.96 * error < np.inf:
        return bounds, []
    half = error * scipy.special.stdtrit(n - 2, (1 + _LEVELS) / 2)
    note = (
        f"The 1983 paper gives {interval(usual, 5)} for the {name}. "
        "On such points that covers too seldom, so it was widened."
    )
    lower, upper = np.fmin(bounds[0], estimate - half), np.fmax(bounds[1], estimate + half)
    return np.array([lower, upper]), [note]


def _step_error(sizes: Floats, rounding: float) -> float:
    """Where the values are so coarse that many lie on the line, a median is good only to a step."""
    off = sizes[sizes > rounding]
    step = float(off.min(initial=sizes.max()))
    return step / math.sqrt(12) * min(3 * (1 - len(off) / len(sizes)), 1) ** 2


def _errors(xs: Floats, residuals: Floats, along: Floats, per_rank: float) -> tuple[float, ...]:
    """The slope's error, the pivot and the height's error, from each point's pull on the medians.

    Unlike the ranks' own intervals, these hold where errors grow with the values (Hoeffding, 1948).
    """
    n, sizes = len(xs), np.abs(residuals)
    share = min(2 * n**-0.33, 0.7)
    near = sizes <= (reach := np.quantile(sizes, share))  # which are those that decide the median
    if reach <= 1e-9 * sizes.max():  # the values are so coarse that many lie on the line
        reach, share = sizes.mean(), 0.6
    centre, on_height = xs[near].mean(), np.sign(residuals) * reach / share / (n - 2)
    partners = np.argsort(along)[evenly_spaced(n, 500)]
    signs = (np.sign((residuals - residuals[j]) * (along - along[j])) for j in partners)
    concordance = sum(signs, np.zeros(n))
    if not np.isfinite(per_rank):
        return np.inf, centre, np.inf
    on_slope = concordance * (per_rank / 2 * n / len(partners))
    lean = -(on_slope @ on_height) / (on_slope @ on_slope or 1.0)
    return math.hypot(*on_slope), centre + lean, math.hypot(*(on_height + lean * on_slope))
