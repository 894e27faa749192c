"""The part of a report that judges the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from closefit.display.document import Grid
from closefit.display.numbers import number
from closefit.display.style import Chart
from closefit.errors import ClosefitError, counted
from closefit.methods.pca.monitor import Monitor
from closefit.methods.pca.result import PCA
from closefit.sources import Block, Source, match
from closefit.types import Floats
from closefit.views.charts.diagnosis import distance_chart
from closefit.views.charts.sample import Sample, sample
from closefit.views.summaries.common import first_of

_ALPHA = 0.01


@dataclass(frozen=True)
class OddRows:
    """A sample of each row's excess, T², Q and most blamed column, with the rows' names."""

    monitor: Monitor
    drawn: Sample
    names: list[str]

    @classmethod
    def of(cls, model: PCA, rows: Source) -> Self | None:
        """One pass. None where the rows do not vary, or were too few to judge any by."""
        if not model.rank:
            return None
        try:
            monitor = Monitor(model, _ALPHA, training=model.inliers is None)
        except ClosefitError:
            return None

        def figures(block: Block) -> Floats:
            found = monitor(block)
            blamed = found.contributions.argmax(axis=1)
            return np.column_stack([found.excess, found.t2, found.q, blamed])

        drawn = sample(match(rows, model.columns), figures)
        return cls(monitor, drawn, drawn.names(rows))

    def finding(self) -> str:
        """How many are odd, and the oddest."""
        if not self.drawn.beyond:
            return f"No row is odd, at a false alarm rate of {_ALPHA:.0%}."
        worst = "; ".join(f"{self.names[i]}, for {self._blamed(i)}" for i in self._oddest(3))
        expected = _ALPHA * self.drawn.usable
        return (
            f"{counted(self.drawn.beyond, 'row is', 'rows are')} odd, where chance would give "
            f"about {expected:,.{0 if expected > 10 else 1}f}. The oddest: {worst}."
        )

    def chart(self) -> Chart:
        """T² against Q."""
        return distance_chart(self.drawn, self.names, self.monitor.t2_limit, self.monitor.q_limit)

    def tables(self) -> list[Grid]:
        """The odd rows, if there are any."""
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
