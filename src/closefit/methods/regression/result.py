"""A fitted linear model, y = Xβ + intercept."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, overload

import numpy as np
import scipy
from numpy.typing import DTypeLike

from closefit import arguments
from closefit.display import Report
from closefit.engine import Factor, column_norms, nonzero
from closefit.errors import ClosefitError
from closefit.inference.dispersion import Dispersion
from closefit.inference.monitor import Monitor
from closefit.inputs import apply_to_rows
from closefit.sources import Affine, Block, RowOutput, Source
from closefit.types import Array, Container, ContainerT, Data, Floats, Mask, Numbers
from ..applying import Applying, Wanted
from ..checks import constant_columns
from ..monitoring.watching import Watching
from ..preprocessing import saved_steps
from ..reporting import Reporting
from .domain import Domain
from .evaluation import Evaluation, evaluate, with_measured
from .problem import Problem, Solution
from .validation import Validation
from .views.summary import quality_sentences, summary

if TYPE_CHECKING:
    from .views.charts import RegressionCharts


@dataclass(frozen=True, repr=False, eq=False)
class Regression(Applying, Watching, Reporting, kind="Regression"):
    """Coefficients in the data's units, with their uncertainty.

    Shapes are for one response. Where y has q columns, each gets a last axis of length q.
    Predictors are those after any preprocessing, and methods take raw rows.

    Attributes:
        method: "pcr", "pls" or "tls".
        columns: The names of the m predictors.
        responses: The names of the responses.
        n: The number of rows fitted, with those that a weight counts again.
        dropped: The rows left out for a gap.
        k: The number of components used.
        coefficients: (m,)
        intercept: 0.0 where none was fitted.
        residual_sd: That of the fitted rows, over n − k − 1 degrees of freedom; NaN if there are
            none. It flatters a fit on components, whose error is `cv_rmse[k]`.
        r_squared: The share of y's sum of squares that the fit explains.
        mean: (m,) The point about which the fit turns; zeros without an intercept.
        mean_low: (m,) What float64 could not hold of it.
        response_mean: The fitted value there.
        sensitivity: (m, k) Gives a row's leverage. Except in `pls`, the coefficients' covariance is
            this times its transpose, times the residual variance.
        has_intercept: Whether one was fitted.
        cv_rmse: The cross-validated error with 0, 1, 2, … components, up to k if given.
        folds: The number of folds that it came from.
        sigma: Where errors were stated, the `residual_sd` that they lead one to expect.
        vip: (m,) In `pls`, each predictor's importance. Their squares have a mean of 1.
        validation: The scheme of the cross-validation, and the rows that it names.
        domain: What `diagnose` goes by.
        preprocess: The steps that were taken first, if any.
        raw_columns: The columns that those read, of which a window cuts some.
        notes: What was guessed or left out in reading the data.

    Raises:
        ClosefitError: From methods that take rows, if those lack a predictor, or for `evaluate` a
            response.

    Examples:
        >>> model = cf.pcr("examples/penguins.csv", "body_mass_g", k=None)
        >>> model.predict([[39.1, 18.7, 181]]).round().tolist()
        [3212.0]
        >>> model.interval([[39.1, 18.7, 181]]).round().tolist()
        [[2434.0, 3989.0]]
    """

    method: str
    columns: tuple[str, ...]
    responses: tuple[str, ...]
    n: float
    dropped: int
    k: int
    coefficients: Floats
    intercept: float | Floats
    residual_sd: float | Floats
    r_squared: float | Floats
    mean: Floats
    mean_low: Floats
    response_mean: float | Floats
    sensitivity: Floats
    has_intercept: bool
    cv_rmse: Floats | None = None
    folds: int | None = None
    sigma: float | None = None
    vip: Floats | None = None
    validation: Validation | None = None
    domain: Domain | None = field(default=None, repr=False)
    preprocess: tuple[str, ...] | None = None
    raw_columns: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    derived = ("std_errors", "intercept_error", "dof")

    @property
    def dof(self) -> float:
        """The residual degrees of freedom."""
        return self.n - self.k - self.has_intercept

    @property
    def _dispersions(self) -> list[Dispersion]:
        """One for each response, where errors were stated."""
        ratios = np.ravel(self.residual_sd) / self.sigma if self.sigma else []
        return [Dispersion(ratio**2, self.dof) for ratio in ratios]

    @property
    def _noise(self) -> tuple[Array, Array]:
        """The standard deviation on which errors rest, and its degrees of freedom."""
        if not self.sigma:
            return self.residual_sd, self.dof
        widening, dof = np.array([(d.widening, d.dof) for d in self._dispersions]).T
        shape = np.shape(self.residual_sd)
        return self.sigma * widening.reshape(shape), dof.reshape(shape)

    @property
    def _coefficient_noise(self) -> Array:
        """The directions of `pls` depend on y, and replicates of a sample share their error."""
        if self.method == "pls":
            return np.nan * self._noise[0]
        found = self.validation
        if found is None or self.k == len(self.columns) or found.plain:
            return self._noise[0]
        return self._noise[0] * math.sqrt(found.replicates)

    @property
    def std_errors(self) -> Floats:
        """(m,) Of the coefficients, without the bias from components left out. NaN in `pls`."""
        norms = np.hypot.reduce(self.sensitivity, axis=1, initial=0.0)
        errors: Floats = np.multiply.outer(norms, self._coefficient_noise)
        return errors

    @property
    def intercept_error(self) -> float | Floats:
        """The standard error of the intercept."""
        leverage = self._leverage(self.mean[None])[0]
        error: float | Floats = self._coefficient_noise * math.sqrt(leverage)
        return error

    @overload
    def predict(self, X: Container, *, dtype: DTypeLike | None = None) -> Data: ...
    @overload
    def predict(self, X: object, *, dtype: DTypeLike | None = None) -> Numbers: ...
    def predict(self, X: Data, *, dtype: DTypeLike | None = None) -> Data:
        """(n,) The fitted value for each row, held as `X` is. NaN for a row with a gap."""
        names = self.responses if self.coefficients.ndim > 1 else self.responses[0]
        output = RowOutput.of(self.columns, self._predictions, names)
        return apply_to_rows(self._steps.before(output), X, dtype)

    @overload
    def interval(self, X: ContainerT, level: float = 0.95) -> ContainerT: ...
    @overload
    def interval(self, X: object, level: float = 0.95) -> Numbers: ...
    def interval(self, X: Data, level: float = 0.95) -> Data:
        """(n, 2) The lower and upper bound for a new measurement of y at each row.

        They rest on the errors in rows held out, and widen with leverage. With q responses there
        are q such pairs of columns.
        """
        bounds = partial(self._bounds, level=arguments.share("level", level))
        return apply_to_rows(
            self._steps.before(RowOutput(self.columns, bounds, self.bound_names)), X
        )

    def evaluate(self, X: Data, y: Data = None, level: float = 0.95) -> Evaluation:
        """The errors of the predictions on a test set. Without `y`, X has the responses too."""
        return evaluate(self, with_measured(self, X, y), arguments.share("level", level))

    @property
    def bound_names(self) -> tuple[str, ...]:
        """The names of the columns of `interval`."""
        prefixes = [f"{name}_" for name in self.responses] if len(self.responses) > 1 else [""]
        return tuple(prefix + side for prefix in prefixes for side in ("lower", "upper"))

    def _monitor(self, alpha: float, training: bool = False) -> Monitor:
        if self.domain is None:
            raise ClosefitError("this model was saved without its domain. Fit it again.")
        return self.domain.monitor(self.columns, self.mean, self.mean_low, alpha)

    def _applied(self, wanted: Wanted, rows: Source) -> RowOutput:
        names = [*(f"predicted_{name}" for name in self.responses), *self.bound_names]
        output = RowOutput(self.columns, partial(self._flagged, level=wanted.level), names)
        if self.domain:
            output = output._replace(names=[*names, "outside"], flag="outside the calibration")
        return self._steps.before(output)

    def _flagged(self, block: Block, level: float) -> Floats:
        """The predictions, their bounds, and a 1 for a row that is outside the domain."""
        block = block.dense()
        figures = [self._predictions(block), self._bounds(block, level)]
        if self.domain:
            monitor = self._usual_monitor
            distances = self.domain.subspace.distances(monitor.scaling(block))
            excess = monitor.limits.excess(*distances)
            figures.append(np.heaviside(excess - 1, 0.0))
        return np.column_stack(figures)

    @cached_property
    def _usual_monitor(self) -> Monitor:
        return self._monitor(0.01)

    @cached_property
    def _predictions(self) -> Affine:
        level, origin = np.asarray(self.response_mean), (self.mean, self.mean_low)
        return Affine(self.coefficients, origin, (level, 0 * level), detail=self.residual_sd)

    def _bounds(self, block: Block, level: float) -> Floats:
        block = block.dense()
        leverage, (noise, dof) = self._leverage(block.minus(self.mean, self.mean_low)), self._noise
        if (found := self.validation) and not (found.plain and self.dof > 0):
            leverage, noise, dof = leverage * self.n / found.samples, found.noise, found.samples - 1
        half = np.multiply.outer(
            np.sqrt(1 + leverage), noise * scipy.special.stdtrit(dof, (1 + level) / 2)
        )
        fitted = self._predictions(block)
        bounds = np.stack([fitted - half, fitted + half], axis=-1)
        return bounds.reshape(len(block), len(self.bound_names))

    def _leverage(self, moved: Floats) -> Floats:
        """The variance of the fitted value at each row, per unit of residual variance."""
        leverage: Floats = np.square(moved @ self.sensitivity).sum(axis=1)
        return leverage + self.has_intercept / self.n

    @property
    def plot(self) -> "RegressionCharts":
        """The charts. Call it for the main one, or pick one by name."""
        from .views.charts import RegressionCharts

        return RegressionCharts(self)

    _summary = summary

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        return summary(self).report(self.plot._all(rows, weights), *quality_sentences(self))


def model_of(
    problem: Problem, method: str, factor: Factor, solution: Solution, constant: Mask | None = None
) -> Regression:
    """A solution as a result."""
    centroid, width, k = factor.centroid, problem.width, solution.sensitivity.shape[1]
    centroid = replace(centroid, relative=True) if problem.stated else centroid
    dof, unit = centroid.n - k - problem.intercept, math.sqrt(centroid.mean_weight)
    totals = column_norms(problem.root(factor)[:, width:])
    unexplained = np.where(totals > 0, solution.residuals / nonzero(totals), 0.0)

    zeros = [] if constant is None else constant_columns(problem.source.columns, constant)

    per_response = problem.per_response
    return Regression(
        method=method,
        columns=problem.source.columns[:width],
        responses=problem.source.columns[width:],
        n=centroid.n,
        dropped=centroid.dropped,
        k=k,
        coefficients=solution.coefficients[:, 0] if problem.single else solution.coefficients,
        intercept=per_response(solution.intercepts + 0.0),
        residual_sd=per_response(solution.residuals / unit / np.sqrt(dof if dof > 0 else np.nan)),
        r_squared=per_response(1 - unexplained**2),
        mean=centroid.high[:width] * problem.intercept,
        mean_low=centroid.low[:width] * problem.intercept,
        response_mean=per_response(centroid.high[width:] * problem.intercept),
        sensitivity=solution.sensitivity * unit,
        has_intercept=problem.intercept,
        sigma=1 / unit if problem.stated else None,
        notes=(*problem.source.schema.notes(), *zeros),
        **saved_steps(problem.steps),
    )
