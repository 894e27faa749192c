"""A fitted straight line, y = slope · x + intercept."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, overload

import numpy as np
import scipy
from numpy.typing import ArrayLike

from closefit import arguments
from closefit.display.document import Report
from closefit.errors import ClosefitError, option
from closefit.inference.dispersion import Dispersion
from closefit.inputs import is_path, open_source
from closefit.sources import Block, RowOutput, Source, as_numbers, choose
from closefit.sources.columns import measurements
from closefit.types import Container, Data, Floats, Numbers
from ...applying import Applying, Wanted
from ...reporting import Reporting
from .points import points
from .views.summary import summary

if TYPE_CHECKING:
    from closefit.display.style import Chart


class Bias(NamedTuple):
    """y − x at a decision level, and the bounds of its confidence interval."""

    estimate: Data
    lower: Data
    upper: Data


@dataclass(frozen=True, repr=False, eq=False)
class StraightLine(Applying, Reporting, kind="StraightLine"):
    """A line and its uncertainty.

    York's `slope_error` and `intercept_error` take the stated errors as absolute. Where the
    scatter refutes those, with a `p_value` below 0.05, intervals and `predict_error` are widened
    by √mswd. Deming's errors come from the jackknife. Passing and Bablok's intervals come from
    ranks, and their standard errors from each point's pull on those. An interval that those errors
    show to be too narrow is widened.

    Attributes:
        method: "york", "deming", "weighted deming" or "passing-bablok".
        columns: The name of x.
        response: The name of y.
        n: The number of points fitted.
        dropped: The points left out for a gap.
        slope: The change in y per unit of x.
        slope_error: Its standard error.
        pivot: The x at which the line's height and its slope are uncorrelated.
        height: The line's y there.
        height_error: Its standard error.
        mswd: The mean squared weighted deviation; about 1 if York's stated errors are right.
            For the others it estimates the variance of y's error, relative if weighted.
        bounds: For Passing and Bablok: rows of a level, the slope's interval and the intercept's.
        stated: York's `sx`, `sy` and `r`, if each was a column's name or one number.
        notes: What was guessed or left out in reading the data.

    Raises:
        ClosefitError: From `invert`, if the line is level.

    Examples:
        >>> line = cf.york("examples/pearson.csv", "y", sx=0.2, sy=0.2)
        >>> np.round(line.slope_interval(), 3).tolist()
        [-0.605, -0.486]
        >>> line.invert([4.0]).round(3).tolist()
        [3.27]
    """

    method: str
    columns: tuple[str]
    response: str
    n: int
    dropped: int
    slope: float
    slope_error: float
    pivot: float
    height: float
    height_error: float
    mswd: float
    bounds: Floats | None = None
    stated: tuple[str | float, ...] | None = None
    notes: tuple[str, ...] = ()

    derived = (
        "intercept",
        "intercept_error",
        "covariance",
        "slope_error_scaled",
        "intercept_error_scaled",
        "p_value",
        "agrees",
    )
    _switches = ("invert",)

    @property
    def intercept(self) -> float:
        """The line's y at x = 0."""
        return self.height - self.slope * self.pivot

    @property
    def intercept_error(self) -> float:
        """The standard error of the intercept."""
        return math.hypot(self.height_error, self.slope_error * self.pivot)

    @property
    def covariance(self) -> float:
        """The covariance of slope and intercept."""
        return -self.pivot * self.slope_error**2

    @property
    def slope_error_scaled(self) -> float:
        """York's `slope_error` times √mswd. Deming's already reflects the scatter."""
        return self.slope_error * self._scatter

    @property
    def intercept_error_scaled(self) -> float:
        """The same for `intercept_error`."""
        return self.intercept_error * self._scatter

    @property
    def _scatter(self) -> float:
        return math.sqrt(self.mswd) if self.method == "york" else 1.0

    @property
    def p_value(self) -> float:
        """The chance of so large an `mswd` if York's stated errors are right; NaN for others."""
        return self._dispersion.p_value

    @property
    def _dispersion(self) -> Dispersion:
        return Dispersion(self.mswd, self.n - 2 if self.method == "york" else 0)

    def slope_interval(self, level: float = 0.95) -> tuple[float, float]:
        """The lower and upper bound: by ranks, or normal on stated errors, or else Student's."""
        if self.bounds is not None:
            return _by_ranks(self.bounds[:, :3], level)
        return self._interval(self.slope, self.slope_error, level)

    def intercept_interval(self, level: float = 0.95) -> tuple[float, float]:
        """The same for the intercept."""
        if self.bounds is not None:
            return _by_ranks(self.bounds[:, [0, 3, 4]], level)
        return self._interval(self.intercept, self.intercept_error, level)

    @property
    def agrees(self) -> bool:
        """Whether a slope of 1 and an intercept of 0 are both within their 95% intervals."""
        return all(self._identity)

    @property
    def _identity(self) -> tuple[bool, bool]:
        """A bound that is 1 or 0 for the values as typed may miss that by a rounding."""
        (a, b), (c, d) = self.slope_interval(), self.intercept_interval()
        rounding = 1e-10 * abs(self.pivot)
        return a - 1e-10 <= 1 <= b + 1e-10, c - rounding <= 0 <= d + rounding

    def bias(self, at: ArrayLike, level: float = 0.95) -> Bias:
        """How much higher y reads than x at a decision level, or several, with its bounds."""
        x = as_numbers(at, "the decision level").astype(np.float64)
        estimate = self._height_at(x) - x
        half = self._error_at(x) * self._quantile(level)
        return Bias(estimate, estimate - half, estimate + half)

    @overload
    def predict(self, x: Container) -> Data: ...
    @overload
    def predict(self, x: object) -> Numbers: ...
    def predict(self, x: Data) -> Data:
        """The line's y at each x. `x` is a number, a sequence, or a table with that column."""
        return _for_each(x, self.columns[0], self._height_at, self.response)

    @overload
    def predict_error(self, x: Container) -> Data: ...
    @overload
    def predict_error(self, x: object) -> Numbers: ...
    def predict_error(self, x: Data) -> Data:
        """The standard error of `predict`."""
        return _for_each(x, self.columns[0], self._error_at, "std_error")

    @overload
    def invert(self, y: Container) -> Data: ...
    @overload
    def invert(self, y: object) -> Numbers: ...
    def invert(self, y: Data) -> Data:
        """The x at which the line has each y."""
        if not self.slope:
            raise ClosefitError("the line is level, so y tells nothing of x.")
        return _for_each(y, self.response, self._place_of, self.columns[0])

    def invert_error(self, y: Data, sy: ArrayLike = 0.0) -> Data:
        """The standard error of `invert`, for readings whose own standard error is `sy`."""
        return np.hypot(self.predict_error(self.invert(y)), as_numbers(sy, "sy")) / abs(self.slope)

    def _applied(self, wanted: Wanted, rows: Source) -> RowOutput:
        if wanted.invert:
            return self._inverse(wanted.sy)

        def both(block: Block) -> Floats:
            return np.hstack([self._height_at(x := block.finite().floats()), self._error_at(x)])

        return RowOutput(self.columns, both, [f"predicted_{self.response}", "std_error"])

    def _inverse(self, sy: float) -> RowOutput:
        def both(block: Block) -> Floats:
            y = block.finite().floats()
            return np.hstack([self.invert(y), self.invert_error(y, sy)])

        return RowOutput([self.response], both, [f"predicted_{self.columns[0]}", "std_error"])

    def _height_at(self, x: Floats) -> Floats:
        return self.height + self.slope * (x - self.pivot)

    def _error_at(self, x: Floats) -> Floats:
        stated = np.hypot(self.height_error, self.slope_error * (x - self.pivot))
        return stated * self._dispersion.widening

    def _place_of(self, y: Floats) -> Floats:
        return self.pivot + (y - self.height) / self.slope

    def _interval(self, value: float, error: float, level: float) -> tuple[float, float]:
        half = error * self._dispersion.widening * self._quantile(level)
        return value - half, value + half

    def _quantile(self, level: float) -> float:
        dof = self._dispersion.dof if self.method == "york" else self.n - 2
        return float(scipy.special.stdtrit(dof, (1 + arguments.share("level", level)) / 2))

    def plot(
        self, x: ArrayLike, y: ArrayLike, sx: ArrayLike = 0, sy: ArrayLike = 0, r: ArrayLike = 0
    ) -> "Chart":
        """The chart of the points, the line and its band, with ellipses for any errors given."""
        from .views.charts import LineCharts

        given = points(2, "drop", x=x, y=y, sx=sx, sy=sy, r=r)
        return LineCharts.of(self, list(given.values)).fit()

    _summary = summary

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        from .views.report import line_report

        return line_report(self, rows)


def _by_ranks(bounds: Floats, level: float) -> tuple[float, float]:
    """Exact at the usual levels, which are stored, and interpolated between them."""
    levels, lower, upper = bounds.T
    if not levels[0] <= arguments.share("level", level) <= levels[-1]:
        raise ClosefitError(f"{option('level', level)} is beyond this line's. Give 0.5 to 0.999.")
    at, known = (scipy.special.ndtri((1 + each) / 2) for each in (level, levels))
    return float(np.interp(at, known, lower)), float(np.interp(at, known, upper))


def _for_each(given: Data, column: str, function: Callable[[Floats], Floats], name: str) -> Data:
    """The function of numbers in any shape, or of a series or a table's column, held as that is."""
    if not (is_path(given) or hasattr(given, "columns") or hasattr(given, "to_frame")):
        return function(as_numbers(given, column).astype(np.float64))
    source = open_source(given)
    own = measurements(source.schema, source.columns)
    source = choose(source, own if len(own) == 1 and column not in source.columns else column)
    return source.apply(lambda block: function(block.floats()[:, 0]), name)
