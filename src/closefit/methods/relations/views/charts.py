"""The chart of how well relations hold."""

from typing import TYPE_CHECKING

import numpy as np

from closefit.display.axes import NAME_HEIGHT, NARROW_WIDTH, Frame, categories, from_zero
from closefit.display.looks import coloured
from closefit.display.names import short
from closefit.display.plot import Plot
from closefit.display.style import BLUE, GREY, Chart
from ..forms import equation

if TYPE_CHECKING:
    from ..result import Relations

_MOST_SHOWN = 30


def tightness_chart(found: "Relations") -> Chart:
    """Each relation's tightness, and that of the nearest miss, against the tolerance."""
    shown = found[:_MOST_SHOWN]
    names = [f"{i}. {short(each.target)}" for i, each in enumerate(shown, 1)] + ["nearest other"]
    equations = [short(equation(each), 200) for each in shown] + ["not a relation"]
    tightness = np.array([each.tightness for each in shown] + [found.nearest])
    across = from_zero("Tightness, in standard deviations")
    frame = Frame(across, categories(grid=True), NARROW_WIDTH, 40 + NAME_HEIGHT * len(names))
    note = "Dashed: the tolerance" if found.rule == "tolerance" else "Dashed: the gap"
    plot = Plot("How well each equation holds", frame, note)
    colours = coloured(np.arange(len(names)) < len(shown), BLUE, GREY)
    hover = {"Equation": equations, "Tightness": tightness}
    plot.points(tightness, names, colours, hover=hover, size=70, opacity=1)
    plot.dashed(x=found.tolerance)
    return plot.chart()
