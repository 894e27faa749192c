"""Charts of how far rows lie from a model."""

import altair as alt
import numpy as np

from closefit.display import style
from closefit.display.captions import point_captions
from closefit.display.style import XY, Chart, axes, chart, dots, finished, rule, short, tips
from closefit.sources import ArraySource, Block
from closefit.types import Data, Floats
from ...sample import Sample, sample
from ..check import Check
from ..diagnosis import Diagnosis
from .summary import MOST_REPORTED_EPISODES, main_episodes


def diagnosis_chart(found: Diagnosis, labels: Data) -> Chart:
    source = ArraySource(np.column_stack([found.excess, found.t2, found.q]))
    drawn = sample(source, Block.floats, labels)
    return distance_chart(drawn, found.t2_limit, found.q_limit)


def distance_chart(drawn: Sample, t2_limit: float, q_limit: float) -> Chart:
    """T² against Q, from a sample whose figures are each row's excess, T² and Q."""
    (excess, t2, q), names = drawn.figures[:, :3].T, drawn.names()
    right = _room_for(t2, t2_limit)
    top = _room_for(q, q_limit) if q.any() else 1.0  # all components leave no distance
    titles = "T²: distance within the components", "Q: distance from the components"
    verdicts = ["ordinary", "odd"]
    colours = alt.Scale(domain=verdicts, range=[style.BLUE, style.RED])
    shapes = alt.Scale(domain=verdicts, range=["circle", "diamond"])
    layer = chart(x=t2, y=q, name=names, verdict=np.where(excess > 1, "odd", "ordinary"))
    marks = dots(layer, len(q)).encode(
        **axes(*titles, [[0, right], [0, top]]),
        color=alt.Color("verdict:N", title=None, scale=colours),
        shape=alt.Shape("verdict:N", title=None, scale=shapes),
        tooltip=tips(name="Row", x="T²", y="Q"),
    )
    layers = [marks, rule(y=q_limit)] if q.any() else [marks]
    if np.isfinite(t2_limit):
        layers.append(rule(x=t2_limit))
    if odd := [i for i in drawn.extremes(8) if excess[i] > 1]:
        layers.append(point_captions(t2, q, names, odd, [right / style.SIZE, top / style.HEIGHT]))
    return finished(layers, "Odd rows", [f"{drawn.beyond:,} beyond a dashed limit", drawn.note])


def _room_for(values: Floats, limit: float) -> float:
    return 1.15 * max(float(values.max()), limit if np.isfinite(limit) else 0) or 1.0


def trace_charts(found: Check) -> list[Chart]:
    """Those of T² and of Q that the model has."""
    _, t2, q = found.trace.T
    parts = [(t2, found.t2_limit, "T²", "within"), (q, found.q_limit, "Q", "from")]
    return [
        _along_rows(found, values, limit, name, f"{name}: distance {where} the model")
        for values, limit, name, where in parts
        if np.isfinite(limit) and np.nan_to_num(values).any()
    ]


def excess_chart(found: Check) -> Chart:
    excess = (found.trace[:, 1:] / [found.t2_limit, found.q_limit]).max(axis=1)
    return _along_rows(found, excess, 1.0, "Multiple of the limit", "Distance from the model")


def _along_rows(found: Check, values: Floats, limit: float, name: str, title: str) -> Chart:
    rows, labels = found.trace[:, 0] + 1, [short(label or "", 40) for label in found.trace_labels]
    shown = np.maximum(values, limit / 100)
    x = alt.X(
        "x:Q",
        title="Row",
        scale=alt.Scale(domain=[0, found.n + 1], nice=False),
        axis=style.ticks(format="d"),
    )
    y = alt.Y(
        "y:Q", title=name, scale=alt.Scale(type="log"), axis=style.ticks(4, format="~g", grid=False)
    )
    layer = chart(
        x=rows,
        y=shown,
        value=values,
        name=labels,
        fill=np.where(values > limit, style.RED, style.BLUE),
    )
    hover = tips(x="Row", value=name) + tips(name=short(found.label or "Label")) * bool(found.label)
    layers = [
        layer.mark_line(color=style.PALE, strokeWidth=0.8).encode(x=x, y=y),
        dots(layer, 10 * len(rows), opacity=0.9).encode(
            **XY, color=alt.Color("fill:N", scale=None), tooltip=hover
        ),
        rule(y=limit),
    ]
    if main := [each for each in main_episodes(found, MOST_REPORTED_EPISODES) if each.alarms > 2]:
        spans = chart(
            x=[each.start + 0.5 for each in main],
            end=[each.end + 1.5 for each in main],
            name=list(map(str, main)),
        )
        layers.insert(
            0,
            spans.mark_rect(color=style.ORANGE, opacity=0.15).encode(
                x=x, x2="end:Q", tooltip=tips(name="Episode")
            ),
        )
    notes = ["Dashed: the limit." + " Shaded: episodes." * bool(main)]
    notes += [f"{labels[0]} to {labels[-1]}"] * bool(found.label)
    notes += ["Each point is the oddest row of its stretch"] * (len(rows) < found.n)
    return finished(layers, title, notes)


def blame_chart(found: Check) -> Chart:
    names, shares = zip(*found.columns.items(), strict=True)
    bars = chart(name=style.distinct(names), x=shares).mark_bar(color=style.BLUE)
    bars = bars.encode(
        y=alt.Y("name:N", title=None, sort=None),
        x=alt.X("x:Q", title="Share of the blame", axis=style.ticks(format="~%")),
        tooltip=tips(name="Column", x="Share"),
    )
    return finished(
        [bars], "Columns to blame", ["In all alarms"], style.SIZE - 80, 30 + 22 * len(names)
    )
