"""Charts of regressions."""

from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np

from closefit import arguments
from closefit.display import style
from closefit.display.captions import point_captions
from closefit.display.curves import CURVES_FROM, by_column
from closefit.display.style import XY, Chart, axes, chart, dots, finished, rule, tips
from closefit.errors import ClosefitError, check_columns, option
from closefit.inputs import open_source
from closefit.sources import Block, Source, labels_in, match, with_labels
from closefit.types import Data, Floats
from ...sample import rows_at, sample
from ..evaluation import with_measured
from ..result import Regression
from ..validation import Validation


@dataclass
class RegressionCharts:
    """`Regression.plot`. `response` picks one of several, by name or counting from 0.

    Raises:
        ClosefitError: If the chart needs a cross-validation, and the model had none.

    Examples:
        >>> cf.pls("examples/penguins.csv", "body_mass_g").plot.held_out().save("fit.svg")
    """

    model: Regression

    def __call__(self, X: Data, y: Data = None) -> Chart:
        return self.predicted(X, y)

    def validation(self, response: str | int = 0) -> Chart:
        """The cross-validated error by the number of components."""
        model, (position, name) = self.model, self._response(response)
        if model.cv_rmse is None:
            raise ClosefitError(
                f"this model was not cross-validated. Fit it with {option('k', 'auto')}."
            )
        errors = model.cv_rmse.reshape(len(model.cv_rmse), -1)[: max(4 * model.k, 30) + 1, position]
        whole_numbers = style.ticks(min(len(errors) - 1, 10), tickMinStep=1, format="d")
        x = alt.X("x:Q", title="Components", axis=whole_numbers)
        y = alt.Y("y:Q", title=f"RMS error in {name}", axis=style.ticks())
        curve = chart(x=np.arange(len(errors)), y=errors).encode(x=x, y=y)
        choice = chart(x=[model.k], y=[errors[model.k]]).encode(x=x, y=y)
        layers = [
            curve.mark_line(color=style.BLUE),
            dots(curve, 200, opacity=1).encode(tooltip=tips(x="Components", y="Error")),
            choice.mark_point(color=style.RED, size=160),
        ]
        return finished(layers, "Cross-validation", [f"Ringed: the choice of {model.k}"])

    def predicted(self, X: Data, y: Data = None, response: str | int = 0) -> Chart:
        """Predicted against measured. Without `y`, X has the response too."""
        return self._predicted(with_measured(self.model, X, y), response)

    def tested(self, data: Data) -> list[Chart]:
        """Predicted against measured in a test set: a chart for each of the first four responses.

        `data` has the responses as well as the predictors.
        """
        source = with_measured(self.model, data, None)
        return [self._predicted(source, name, "Test set") for name in self.model.responses[:4]]

    def _predicted(
        self, source: Source, response: str | int, title: str = "Predicted against measured"
    ) -> Chart:
        model, (position, name) = self.model, self._response(response)
        width = len(model.columns)

        def figures(block: Block) -> Floats:
            predictions = model._predictions(block.select(slice(width)))
            fitted = predictions.reshape(len(block), len(model.responses))[:, position]
            measured = block.floats()[:, width + position]
            return np.column_stack([np.abs(fitted - measured), measured, fitted])

        drawn = sample(source, figures)
        pairs = _Pairs(name, drawn.figures[:, 1], drawn.figures[:, 2], drawn.names(), [])
        return pairs.against(title, drawn.note)

    def held_out(self, data: Data = None, response: str | int = 0) -> Chart:
        """Predictions for rows held out, against measured. The fitted `data` names the rows."""
        pairs, note = self._held_out(self._labels(data), response)
        return pairs.against("Held-out predictions", note)

    def residuals(self, data: Data = None, response: str | int = 0) -> Chart:
        """The errors of those predictions."""
        pairs, note = self._held_out(self._labels(data), response)
        return pairs.residuals(note)

    def coefficients(self, response: str | int = 0) -> Chart:
        """The coefficients by column: bars, or a curve along a spectrum."""
        model, (position, name) = self.model, self._response(response)
        values = model.coefficients.reshape(len(model.columns), -1)[:, position]
        return by_column(model.columns, {name: values}, "Coefficient", "Coefficients")

    def _held_out(self, labels: dict[int, Any], response: str | int) -> tuple["_Pairs", str]:
        found, (position, name) = self._validation(), self._response(response)
        measured, errors = (
            values.reshape(len(found.rows), -1)[:, position]
            for values in (found.measured, found.residuals)
        )
        labels = {odd.row: odd.label for odd in found.bad_fits} | labels
        rows = found.rows.tolist()
        names = [f"row {row + 1}" if labels.get(row) is None else str(labels[row]) for row in rows]
        bad = [
            rows.index(odd.row) for odd in found.bad_fits if position in found._bad_responses(odd)
        ]
        many = f"{len(rows):,} rows of so many that holding one out changes nothing"
        note = many * (self.model.n > 5000 and len(rows) < self.model.n)
        return _Pairs(name, measured, measured - errors, names, bad), note

    def _labels(self, data: Data) -> dict[int, Any]:
        """Those of the validated rows, if the data has these very rows."""
        found, table = self._validation(), None if data is None else open_source(data)
        if table is None or not set(self.model.responses) <= set(table.columns):
            return {}
        named = with_labels(match(table, self.model.responses), table.schema.row_name)
        block = rows_at(named, found.rows)
        if not np.array_equal(block.floats().ravel(), found.measured.ravel()):
            return {}
        cells = labels_in(block)
        shared = len(set(cells)) < len(cells)
        return {
            row: f"{cell} (row {row + 1})" if shared and cell is not None else cell
            for row, cell in zip(block.positions.tolist(), cells, strict=True)
        }

    def _validation(self) -> Validation:
        if self.model.validation is None:
            raise ClosefitError("no row was held out from this model. Draw `predicted` instead.")
        return self.model.validation

    def _all(self, rows: Source | None, weights: Data) -> list[Chart]:
        """A report's charts. Rows other than the calibration's get one of their own."""
        model, charts = self.model, []
        names, labels = model.responses[:4], self._labels(rows) if model.validation else {}
        if model.validation:
            for pairs, note in (self._held_out(labels, name) for name in names):
                charts += [pairs.against("Held-out predictions", note), pairs.residuals(note)]
        has_responses = rows and set(model.responses) <= set(rows.columns)
        if has_responses and not labels:
            source = with_measured(model, rows, None, weights)
            charts += [self._predicted(source, name) for name in names]
        charts += [self.validation(name) for name in names if model.cv_rmse is not None]
        return charts + [self.coefficients(n) for n in names if len(model.columns) > CURVES_FROM]

    def _response(self, response: str | int) -> tuple[int, str]:
        names = self.model.responses
        if isinstance(response, str):
            check_columns([response], names)
            response = names.index(response)
        position = arguments.whole_number("response", response, 0, len(names) - 1)
        return position, style.distinct(names, 32)[position]


@dataclass
class _Pairs:
    """Measured and predicted values of one response. `bad` are the places of the bad fits."""

    response: str
    measured: Floats
    predicted: Floats
    names: list[str]
    bad: list[int]

    def against(self, title: str, note: str) -> Chart:
        both = np.r_[self.measured, self.predicted]
        domains, side, _ = style.equal_axes(both, both)
        diagonal = chart(x=domains[0], y=domains[1]).mark_line(color=style.GREY, strokeWidth=1)
        position = axes(f"Measured {self.response}", f"Predicted {self.response}", domains)
        side -= 60
        points = self._points(self.predicted, "Predicted", [np.ptp(domains[0]) / side] * 2)
        return finished(
            [diagonal.encode(**position), *points], title, self._notes(note), side, side
        )

    def residuals(self, note: str) -> Chart:
        errors = self.measured - self.predicted
        domains = [style.around(self.measured), style.around(errors)]
        pixel = np.ptp(domains, axis=1) / [style.SIZE, style.HEIGHT]
        first, *others = self._points(errors, "Residual", pixel)
        first = first.encode(
            **axes(f"Measured {self.response}", "Measured less predicted", domains)
        )
        return finished([first, *others, rule(y=0)], "Held-out residuals", self._notes(note))

    def _points(self, y: Floats, quantity: str, pixel: Any) -> list[Chart]:
        x, bad = self.measured, self.bad
        hover = tips(name="Row", x="Measured", y=quantity)
        layers = [dots(chart(x=x, y=y, name=self.names), len(x)).encode(**XY, tooltip=hover)]
        if bad:
            rings = chart(x=x[bad], y=y[bad]).mark_point(color=style.RED, size=130).encode(**XY)
            layers += [rings, point_captions(x, y, self.names, bad[:6], pixel)]
        return layers

    def _notes(self, note: str) -> list[str]:
        return ["Ringed: the rows that fit badly" * bool(self.bad), note]
