"""The chart of a learner's progress."""

import altair as alt
import numpy as np

from closefit.display.style import BLUE, Chart, chart, dots, finished, rule, ticks, tips
from closefit.errors import ClosefitError
from .learner import NeuralPCA


def learning_curve(learner: NeuralPCA) -> Chart:
    """The learning curve: how far the components were still turning, by the rows seen."""
    rows, captured, error = learner.curve.T
    if not len(rows):
        raise ClosefitError("there is no learning curve yet. Give the learner more rows.")
    x = alt.X("x:Q", title="Rows seen", scale=alt.Scale(type="log", nice=False))
    y = alt.Y("y:Q", title="Estimated error, in degrees", scale=alt.Scale(type="log"))
    curve = chart(x=rows, y=np.maximum(np.degrees(error), 1e-4), captured=captured)
    curve = curve.encode(x=x.axis(ticks(4)), y=y.axis(ticks(4)))
    hover = tips(x="Rows", y="Degrees", captured="Share captured")
    layers = [
        curve.mark_line(color=BLUE),
        dots(curve, 200, opacity=1).encode(tooltip=hover),
        rule(y=float(np.degrees(learner.tolerance))),
    ]
    return finished(layers, "Learning curve", ["Dashed: the tolerance"])
