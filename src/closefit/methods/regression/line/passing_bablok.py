"""The line of Passing and Bablok: a median of slopes, which outliers do not move."""

import math
from dataclasses import replace

import numpy as np
import scipy

from closefit.display import interval
from closefit.errors import ClosefitError, counted
from closefit.inference.dispersion import coverage_factor, quantile_sd
from closefit.sources.sampling import evenly_spaced
from closefit.types import Columns, Data, Floats, Missing
from .points import no_best_line, read_points
from .result import StraightLine
from .slopes import slopes_around_median

MOST_POINTS = 50_000  # all their pairs take seconds, and the time grows with the square

# A line stores its intervals at these levels, since it does not keep the slopes.
_LEVELS = np.array([0.5, 0.68, 0.8, 0.9, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999])
_USUAL = _LEVELS.tolist().index(0.95)
_USUAL_SDS = 1.96  # 95% of normal errors are within so many standard deviations
_UNIFORM_WIDTH = math.sqrt(12)  # the width of a uniform law, in its standard deviations
_ROUNDING = 1e-9  # a residual below this share of the largest value or residual is 0 as typed

# Rules of thumb, by which the intervals cover in simulations.
_WIDTH_SLACK = 1.04  # by chance, two widths differ by this factor
_WIDTH_SLACK_PER_ROOT_N = 0.6  # and by this over √n more
_FULLY_COARSE = 3  # with one point in so many on the line, a median may be off by a whole step
_BANDWIDTH_POWER = -0.33  # the share of the points that decide the median is 2n to this power
_WIDEST_BAND = 0.7  # but at most this
_COARSE_BAND = 0.6  # and with coarse values, this share is taken to be within the mean residual
_PARTNERS = 500  # each point is compared with about so many others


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
    given = read_points(x, y, fewest=3, columns=columns, exclude=exclude, missing=missing)
    xs, ys = given.values
    n = len(xs)
    if n > MOST_POINTS:
        raise ClosefitError(
            f"{counted(n, 'point')} are too many for all their pairs. "
            f"Give at most {MOST_POINTS:,}, or use Deming's line."
        )
    rank_correlation = np.corrcoef(xs.argsort().argsort(), ys.argsort().argsort())[0, 1]
    if rank_correlation <= 0 or not np.ptp(ys):
        raise ClosefitError("y does not rise with x, as two methods would. Use Deming's line.")

    slope, slope_bounds, slope_per_rank = _median_slope(xs, ys)
    intercept = _median_intercept(xs, ys, slope)
    intercept_bounds = np.sort(
        [[_median_intercept(xs, ys, bound) for bound in side] for side in slope_bounds[::-1]],
        axis=0,
    )

    residuals = ys - slope * xs - intercept
    along_line = xs + ys / (slope or 1.0)
    slope_error, pivot, height_error = _standard_errors(xs, residuals, along_line, slope_per_rank)
    intercept_error = math.hypot(height_error, slope_error * pivot)
    slopes, slope_notes = _widened("slope", slope_bounds, slope, slope_error, n)
    intercepts, notes = _widened("intercept", intercept_bounds, intercept, intercept_error, n)

    step_error = _step_error(np.abs(residuals), _ROUNDING * np.abs(ys).max())
    residual_sd = quantile_sd(residuals, share=0.5)
    line = StraightLine(
        method="passing-bablok",
        **given.provenance,
        slope=float(slope),
        slope_error=math.hypot(slope_error, step_error / np.ptp(xs)),
        pivot=float(pivot),
        height=float(intercept + slope * pivot),
        height_error=math.hypot(height_error, step_error),
        mswd=float(residual_sd**2 / (1 + slope**2)),
        bounds=np.column_stack([_LEVELS, *slopes, *intercepts]),
    )
    return replace(line, notes=(*line.notes, *slope_notes, *notes))


def _median_slope(xs: Floats, ys: Floats) -> tuple[float, Floats, float]:
    """The paper's slope, its lower and upper bounds at each level, and its change per rank."""
    n = len(xs)
    kendall_sd = math.sqrt(n * (n - 1) * (2 * n + 5) / 18)  # of concordant less discordant pairs
    reaches = np.round(scipy.special.ndtri((1 + _LEVELS) / 2) * kendall_sd) / 2  # in ranks
    slopes = slopes_around_median(xs, ys, reaches[-1] + 1)
    middle = (slopes.count + 1) / 2
    (slope,) = slopes.at(np.array([middle]))
    if not np.isfinite(slope):
        raise no_best_line()
    lower, upper = slopes.at(middle - reaches), slopes.at(middle + reaches)
    lower[middle - reaches < 1] = -np.inf
    per_rank = (upper - lower)[_USUAL] / (2 * reaches[_USUAL])
    return slope, np.array([lower, upper]), per_rank


def _median_intercept(xs: Floats, ys: Floats, slope: float) -> float:
    if not np.isfinite(slope):
        return -slope
    return float(np.median(ys - slope * xs))


def _widened(
    name: str, bounds: Floats, estimate: float, error: float, n: int
) -> tuple[Floats, list[str]]:
    """The paper's bounds, or wider ones and a note if the standard error shows them too close.

    For the slope, the paper takes all points' errors as alike. For the intercept, it leaves out
    the error of the line's height.
    """
    usual = bounds[:, _USUAL]
    slack = _WIDTH_SLACK + _WIDTH_SLACK_PER_ROOT_N / math.sqrt(n)
    width_by_ranks = usual[1] - usual[0]
    width_by_error = 2 * _USUAL_SDS * error
    if not 0 < slack * width_by_ranks < width_by_error < np.inf:
        return bounds, []

    reaches = error * coverage_factor(_LEVELS, n - 2)
    lower = np.fmin(bounds[0], estimate - reaches)
    upper = np.fmax(bounds[1], estimate + reaches)
    note = (
        f"The 1983 paper gives {interval(usual, 5)} for the {name}. "
        "On such points that covers too seldom, so it was widened."
    )
    return np.array([lower, upper]), [note]


def _step_error(sizes: Floats, rounding: float) -> float:
    """The further error of a median, where values are so coarse that many lie on the line."""
    off_line = sizes[sizes > rounding]
    step = float(off_line.min(initial=sizes.max()))
    share_on_line = 1 - len(off_line) / len(sizes)
    return step / _UNIFORM_WIDTH * min(_FULLY_COARSE * share_on_line, 1) ** 2


def _standard_errors(
    xs: Floats, residuals: Floats, along_line: Floats, slope_per_rank: float
) -> tuple[float, float, float]:
    """The slope's error, the pivot and the height's error, from each point's pull on the medians.

    Unlike the ranks' own intervals, these hold where errors grow with the values (Hoeffding, 1948).
    """
    n = len(xs)
    sizes = np.abs(residuals)
    share = min(2 * n**_BANDWIDTH_POWER, _WIDEST_BAND)
    band = np.quantile(sizes, share)
    centre = xs[sizes <= band].mean()  # of the points that decide the median
    if not np.isfinite(slope_per_rank):
        return np.inf, centre, np.inf
    if band <= _ROUNDING * sizes.max():  # the values are so coarse that many lie on the line
        band = sizes.mean()
        share = _COARSE_BAND
    pull_on_height = np.sign(residuals) * band / share / (n - 2)

    partners = np.argsort(along_line)[evenly_spaced(n, _PARTNERS)]
    concordance = np.zeros(n)
    for j in partners:
        concordance += np.sign((residuals - residuals[j]) * (along_line - along_line[j]))
    pull_on_slope = concordance * (slope_per_rank / 2 * n / len(partners))

    to_pivot = -(pull_on_slope @ pull_on_height) / (pull_on_slope @ pull_on_slope or 1.0)
    pull_at_pivot = pull_on_height + to_pivot * pull_on_slope
    return math.hypot(*pull_on_slope), centre + to_pivot, math.hypot(*pull_at_pivot)
