"""The chart of a straight line."""

import numpy as np
from numpy.typing import ArrayLike

from closefit.display.style import RED, XY, Chart, axes, chart, dots, finished, tips
from closefit.methods.regression.line.points import points
from closefit.methods.regression.line.result import StraightLine
from closefit.methods.sample import sample
from closefit.sources import Block
from closefit.sources.arrays import ArraySource
from closefit.types import Floats


def line_chart(line: StraightLine, x: ArrayLike, y: ArrayLike) -> Chart:
    """The points, the line and a band of two standard errors."""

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
