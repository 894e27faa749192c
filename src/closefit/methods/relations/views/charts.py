"""The chart of how well relations hold."""

import altair as alt
import numpy as np

from closefit.display import style
from closefit.display.style import Chart, chart, finished, rule, short, tips
from ..forms import equation
from ..result import Relations


def tightness_chart(found: Relations) -> Chart:
    """Each relation's tightness, and that of the nearest miss, against the tolerance."""
    shown = found[:30]
    names = [f"{i}. {short(r.target)}" for i, r in enumerate(shown, 1)] + ["nearest other"]
    layer = chart(
        x=np.array([*(r.tightness for r in shown), found.nearest]),
        target=names,
        name=[*(short(equation(r), 200) for r in shown), "not a relation"],
        fill=[style.BLUE] * len(shown) + [style.GREY],
    )
    marks = layer.mark_point(filled=True, size=70, opacity=1).encode(
        x=alt.X("x:Q", title="Tightness, in standard deviations", axis=style.ticks()),
        y=alt.Y("target:N", title=None, sort=None, axis=alt.Axis(grid=True)),
        color=alt.Color("fill:N", scale=None),
        tooltip=tips(name="Equation", x="Tightness"),
    )
    layers, notes = (
        [marks, rule(x=found.tolerance)],
        ["Dashed: the tolerance" if found.rule == "tolerance" else "Dashed: the gap"],
    )
    size = style.SIZE - 60, 40 + 22 * len(names)
    return finished(layers, "How well each equation holds", notes, *size)
