"""The chart of a learner's progress."""

from typing import TYPE_CHECKING

import numpy as np

from closefit.display import number
from closefit.display.axes import Frame, logarithmic
from closefit.display.plot import Plot
from closefit.display.style import Chart
from closefit.errors import ClosefitError

if TYPE_CHECKING:
    from ..learner import NeuralPCA

_LEAST_DEGREES = 1e-16
"""Stands for an error of 0, which a log axis cannot show."""


def learning_curve(learner: "NeuralPCA") -> Chart:
    """The estimated error by the rows seen. The last point is the error of the result."""
    if not len(learner.curve):
        raise ClosefitError("there is no learning curve yet. Give the learner more rows.")
    final = np.degrees(learner.model().angle_error or 0.0)
    rows = np.append(learner.curve[:, 0], max(learner.n, learner.curve[-1, 0]))
    degrees = np.append(np.degrees(learner.curve[:, 2]), final)
    frame = Frame(
        logarithmic("Rows seen", padding=12, nice=False),
        logarithmic("Estimated error, in degrees", padding=12, format="~g"),
    )
    note = f"Ringed: the result, at {number(final, 2)}°. Dashed: the tolerance."
    plot = Plot("Learning curve", frame, note)
    plot.curve(rows, np.maximum(degrees, _LEAST_DEGREES), chosen=-1, titles=("Rows", "Degrees"))
    plot.dashed(y=float(np.degrees(learner.tolerance)))
    return plot.chart()
