"""The chart of a learner's progress."""

import altair as alt
import numpy as np

from closefit.display import number
from closefit.display.style import BLUE, RED, Chart, chart, dots, finished, rule, ticks, tips
from closefit.errors import ClosefitError
from ..learner import NeuralPCA


def learning_curve(learner: NeuralPCA) -> Chart:
    """The estimated error by the rows seen, which ends at that of the result."""
    if not len(learner.curve):
        raise ClosefitError("there is no learning curve yet. Give the learner more rows.")
    final = np.degrees(learner.model().angle_error or 0.0)
    rows = np.append(learner.curve[:, 0], max(learner.n, learner.curve[-1, 0]))
    degrees = np.append(np.degrees(learner.curve[:, 2]), final)
    shown = np.maximum(degrees, 1e-16)
    x = alt.X("x:Q", title="Rows seen", scale=alt.Scale(type="log", nice=False, padding=12))
    y = alt.Y("y:Q", title="Estimated error, in degrees", scale=alt.Scale(type="log", padding=12))
    position = {"x": x.axis(ticks(4)), "y": y.axis(ticks(4, format="~g"))}
    curve = chart(x=rows, y=shown, step=np.arange(len(rows))).encode(**position)
    layers = [
        curve.mark_line(color=BLUE).encode(order="step:Q"),
        dots(curve, 200, opacity=1).encode(tooltip=tips(x="Rows", y="Degrees")),
        chart(x=rows[-1:], y=shown[-1:]).mark_point(color=RED, size=160).encode(**position),
        rule(y=float(np.degrees(learner.tolerance))),
    ]
    notes = [f"Ringed: the result, at {number(final, 2)}°. Dashed: the tolerance."]
    return finished(layers, "Learning curve", notes)
