"""The chart of odd rows, and the part of a report that judges them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import altair as alt
import numpy as np

from closefit.display import Grid, first_of, number, style
from closefit.display.captions import point_captions
from closefit.display.style import Chart, axes, chart, dots, finished, rule, tips
from closefit.errors import ClosefitError, counted
from closefit.sources import ArraySource, Block
from closefit.types import Data, Floats
from ..sample import Sample, sample
from .diagnosis import Diagnosis, Monitor
from .result import PCA

_ALPHA = 0.01


def diagnosis_chart(found: Diagnosis, labels: Data) -> Chart:
    """`distance_chart` for rows that have been judged."""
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


@dataclass(frozen=True)
class OddRows:
    """A sample of each row's excess, T², Q and most blamed column."""

    monitor: Monitor
    drawn: Sample

    @staticmethod
    def monitor_for(model: PCA) -> Monitor | None:
        """None where the rows do not vary, or were too few to judge any by."""
        with suppress(ClosefitError):
            return Monitor(model, _ALPHA, training=model.inliers is None) if model.rank else None
        return None

    @staticmethod
    def figures(monitor: Monitor, block: Block) -> Floats:
        found = monitor(block)
        blamed = found.contributions.argmax(axis=1)
        return np.column_stack([found.excess, found.t2, found.q, blamed])

    @cached_property
    def names(self) -> list[str]:
        return self.drawn.names()

    def finding(self) -> str:
        if not self.drawn.beyond:
            return f"No row is odd, at a false alarm rate of {_ALPHA:.0%}."
        worst = "; ".join(f"{self.names[i]}, for {self._blamed(i)}" for i in self._oddest(3))
        expected = _ALPHA * self.drawn.usable
        return (
            f"{counted(self.drawn.beyond, 'row is', 'rows are')} odd, where chance would give "
            f"about {expected:,.{0 if expected > 10 else 1}f}. The oddest: {worst}."
        )

    def chart(self) -> Chart:
        return distance_chart(self.drawn, self.monitor.t2_limit, self.monitor.q_limit)

    def tables(self) -> list[Grid]:
        rows = [
            [self.names[i], self._blamed(i), *(number(v, 4) for v in self.drawn.figures[i, 1:3])]
            for i in self._oddest(30)
        ]
        caption = first_of("Odd rows", len(rows), self.drawn.beyond)
        return [Grid(["", "mostly because of", "T²", "Q"], rows, caption, words=2)] if rows else []

    def _oddest(self, most: int) -> list[int]:
        return self.drawn.extremes(min(self.drawn.beyond, most))

    def _blamed(self, i: int) -> str:
        return self.monitor.model.columns[int(self.drawn.figures[i, 3])]
