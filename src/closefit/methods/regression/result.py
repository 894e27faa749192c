"""A fitted linear model, y = Xβ + intercept."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy
from numpy.typing import DTypeLike

from closefit import arguments
from closefit.display import Report
from closefit.inputs import apply_to_rows, rows_for
from closefit.sources import Affine, Block, RowOutput, Source
from closefit.types import Array, Data, Floats
from ..result import Result
from ..stated_errors import Dispersion
from .summary import quality_sentences, summary


@dataclass(frozen=True, repr=False, eq=False)
class Regression(Result, kind="Regression"):
    """Coefficients in the data's units, with their uncertainty.

    Shapes are for one response. Where y has q columns, each gets a last axis of length q.

    Attributes:
        method: "pcr" or "tls".
        columns: The names of the m predictors.
        responses: The names of the responses.
        n: The number of rows fitted, with those that a weight counts again.
        dropped: The rows left out for a gap.
        k: The number of components used.
        coefficients: (m,)
        intercept: 0.0 where none was fitted.
        residual_sd: The noise in y, over n − k − 1 degrees of freedom; NaN if there are none.
        r_squared: The share of y's sum of squares that the fit explains.
        mean: (m,) The point about which the fit turns; zeros without an intercept.
        mean_low: (m,) What float64 could not hold of it.
        response_mean: The fitted value there.
        sensitivity: (m, k) The coefficients' covariance is this times its transpose, times the
            residual variance.
        has_intercept: Whether one was fitted.
        cv_rmse: The cross-validated error with 0, 1, 2, … components, where k was chosen.
        folds: The number of folds that it came from.
        sigma: Where errors were stated, the `residual_sd` that they lead one to expect.
        notes: What was guessed or left out in reading the data.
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
    def std_errors(self) -> Floats:
        """(m,) Of the coefficients. They do not cover the bias from components left out."""
        norms = np.hypot.reduce(self.sensitivity, axis=1, initial=0.0)
        errors: Floats = np.multiply.outer(norms, self._noise[0])
        return errors

    @property
    def intercept_error(self) -> float | Floats:
        """The standard error of the intercept."""
        error: float | Floats = self._noise[0] * math.sqrt(self._leverage(self.mean[None])[0])
        return error

    def predict(self, X: Data, *, dtype: DTypeLike | None = None) -> Data:
        """(n,) The fitted value for each row, held as `X` is. NaN for a row with a gap."""
        names = self.responses if self.coefficients.ndim > 1 else self.responses[0]
        return apply_to_rows(RowOutput.of(self.columns, self._predictions, names), X, dtype)

    def interval(self, X: Data, level: float = 0.95) -> Data:
        """(n, 2) The lower and upper bound for a new measurement of y at each row.

        With q responses there are q such pairs of columns.
        """
        bounds = partial(self._bounds, level=arguments.share("level", level))
        return apply_to_rows(RowOutput(self.columns, bounds, self.bound_names), X)

    @property
    def bound_names(self) -> tuple[str, ...]:
        """The names of the columns of `interval`."""
        prefixes = [f"{name}_" for name in self.responses] if len(self.responses) > 1 else [""]
        return tuple(prefix + side for prefix in prefixes for side in ("lower", "upper"))

    def _outputs(self, level: float) -> dict[str, RowOutput]:
        def both(block: Block) -> Floats:
            return np.column_stack([self._predictions(block), self._bounds(block, level)])

        names = [*(f"predicted_{name}" for name in self.responses), *self.bound_names]
        return {"": RowOutput(self.columns, both, names)}

    @cached_property
    def _predictions(self) -> Affine:
        level, origin = np.asarray(self.response_mean), (self.mean, self.mean_low)
        return Affine(self.coefficients, origin, (level, 0 * level), detail=self.residual_sd)

    def _bounds(self, block: Block, level: float) -> Floats:
        block = block.dense()
        spread = np.sqrt(1 + self._leverage(block.minus(self.mean, self.mean_low)))
        noise, dof = self._noise
        half = np.multiply.outer(spread, noise * scipy.special.stdtrit(dof, (1 + level) / 2))
        fitted = self._predictions(block)
        bounds = np.stack([fitted - half, fitted + half], axis=-1)
        return bounds.reshape(len(block), len(self.bound_names))

    def _leverage(self, moved: Floats) -> Floats:
        """The variance of the fitted value at each row, per unit of residual variance."""
        leverage: Floats = np.square(moved @ self.sensitivity).sum(axis=1)
        return leverage + self.has_intercept / self.n

    @property
    def plot(self) -> Any:
        """The charts. Call it for the main one, or pick one by name."""
        from .charts import RegressionCharts

        return RegressionCharts(self)

    _summary = summary

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        charts = [] if self.cv_rmse is None else [self.plot.validation()]
        if rows is not None and set(self.responses) <= set(rows.columns):
            own = self.columns + self.responses
            rows = rows_for(rows, own if set(own) <= set(rows.columns) else rows.columns, weights)
            charts += [self.plot.predicted(rows, response=name) for name in self.responses[:4]]
        return summary(self).report(charts, *quality_sentences(self))
