"""Charts of how far rows lie from a model."""

import altair as alt
import numpy as np

from closefit.display import style
from closefit.display.captions import point_captions
from closefit.display.style import Chart, axes, chart, dots, finished, rule, tips
from closefit.sources import ArraySource, Block
from closefit.types import Data, Floats
from ..sample import Sample, sample
from .diagnosis import Diagnosis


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
