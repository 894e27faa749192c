"""Charts of regressions and of straight lines."""

from dataclasses import dataclass

import altair as alt
import numpy as np
from numpy.typing import ArrayLike

from closefit import arguments
from closefit.display import style
from closefit.display.style import RED, XY, Chart, axes, chart, dots, finished, short, tips
from closefit.errors import ClosefitError, check_columns, option
from closefit.sources import ArraySource, Block, Source
from closefit.types import Data, Floats
from ..sample import sample
from .evaluation import with_measured
from .line.points import points
from .line.result import StraightLine
from .result import Regression


@dataclass
class RegressionCharts:
    """`Regression.plot`. `response` picks one of several, by name or counting from 0."""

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
        errors = model.cv_rmse.reshape(len(model.cv_rmse), -1)[: max(4 * model.k, 20) + 1, position]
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

    def _predicted(self, source: Source, response: str | int) -> Chart:
        model, (position, name) = self.model, self._response(response)
        width = len(model.columns)

        def figures(block: Block) -> Floats:
            predictions = model._predictions(block.select(slice(width)))
            fitted = predictions.reshape(len(block), len(model.responses))[:, position]
            measured = block.floats()[:, width + position]
            return np.column_stack([np.abs(fitted - measured), measured, fitted])

        drawn = sample(source, figures)
        both = drawn.figures[:, 1:].ravel()
        domains, side, _ = style.equal_axes(both, both)
        diagonal = chart(x=domains[0], y=domains[1]).mark_line(color=style.GREY, strokeWidth=1)
        layer = chart(x=drawn.figures[:, 1], y=drawn.figures[:, 2], name=drawn.names())
        hover = tips(name="Row", x="Measured", y="Predicted")
        layers = [
            diagonal.encode(**axes(f"Measured {name}", f"Predicted {name}", domains)),
            dots(layer, len(drawn.block)).encode(**XY, tooltip=hover),
        ]
        return finished(layers, "Predicted against measured", [drawn.note], side - 60, side - 60)

    def _response(self, response: str | int) -> tuple[int, str]:
        names = self.model.responses
        if isinstance(response, str):
            check_columns([response], names)
            response = names.index(response)
        position = arguments.whole_number("response", response, 0, len(names) - 1)
        return position, short(names[position])


def line_chart(line: StraightLine, x: ArrayLike, y: ArrayLike) -> Chart:

    def figures(block: Block) -> Floats:
        xs, ys = block.values.T
        return np.column_stack([np.abs(ys - line.predict(xs)), xs, ys])

    drawn = sample(ArraySource(points(2, "drop", x=x, y=y).values.T), figures)
    _, xs, ys = drawn.figures.T
    along = np.linspace(xs.min(), xs.max(), 60)
    fitted, half = line.predict(along), 2 * line.predict_error(along)
    band = chart(x=along, y=fitted - half, top=fitted + half).mark_area(color=RED, opacity=0.15)
    layers = [
        band.encode(**axes(line.columns[0], line.response), y2="top:Q"),
        chart(x=along, y=fitted).mark_line(color=RED).encode(**XY),
        dots(chart(x=xs, y=ys), len(xs)).encode(**XY, tooltip=tips(x="x", y="y")),
    ]
    notes = ["Band: two standard errors of the line", drawn.note]
    return finished(layers, f"{line.method.title()} line", notes)
