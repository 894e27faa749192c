"""What a check of rows in order found."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from closefit.display import Document, Equations, Grid, Part, Report, first_of, number
from closefit.errors import counted, first_row
from closefit.sources import Source
from closefit.types import Data, Floats
from ..reporting import Reporting
from .diagnosis import about_gaps, verdict
from .episodes import Episode

_MOST_EPISODES = 20


@dataclass(frozen=True, repr=False, eq=False)
class Check(Reporting, kind="Check"):
    """The episodes in some rows.

    Attributes:
        n: The number of rows.
        odd: Those that are out.
        empty: Those with too few readings to be judged.
        gaps: The missing readings, by column.
        unchecked: Under relations, the rows in which a gap hid each equation.
        t2_limit: As in `Diagnosis`.
        q_limit: Likewise.
        alpha: The rate of false alarms.
        episodes: In order. An alarm by itself is one too.
        label: The column that names the rows.
        trace: (p, 3) The position, T² and Q of up to 2,000 rows, each the oddest of its stretch.
        trace_labels: Their labels.
    """

    n: int
    odd: int
    empty: int
    gaps: dict[str, int]
    unchecked: dict[str, int]
    t2_limit: float
    q_limit: float
    alpha: float
    episodes: tuple[Episode, ...]
    label: str | None
    trace: Floats = field(repr=False)
    trace_labels: tuple[str | None, ...] = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether every row was judged, and none is out."""
        return not (self.odd or self.empty)

    @property
    def columns(self) -> dict[str, float]:
        """Those most to blame in all episodes, with their shares of the alarms."""
        shares = Counter[str]()
        for episode in self.episodes:
            shares.update(
                {name: x * episode.alarms / self.odd for name, x in episode.columns.items()}
            )
        return dict(shares.most_common(12))

    def plot(self) -> Any:
        """The chart of the distances along the rows, with the episodes shaded."""
        from .charts import excess_chart

        return excess_chart(self)

    def _main_episodes(self, most: int = _MOST_EPISODES) -> list[Episode]:
        """The longest and the highest, in order."""
        ranked = sorted(self.episodes, key=lambda each: -each.alarms * np.log(2 * each.peak) ** 2)
        return sorted(ranked[:most], key=lambda each: each.start)

    def _remarks(self) -> list[str]:
        hidden = ", ".join(f"{name} ({rows:,})" for name, rows in list(self.unchecked.items())[:20])
        remarks = about_gaps(list(self.gaps), np.array([*self.gaps.values()]), self.empty)
        return remarks + [f"So these equations went unchecked, in so many rows: {hidden}."] * bool(
            hidden
        )

    def _count(self, shown: int) -> str:
        lone = sum(episode.alarms == 1 for episode in self.episodes)
        expected = self.alpha * self.n
        chance = f"Chance alone would give about {expected:,.{int(expected < 10)}f} alarms"
        chance += ", far fewer." if self.odd > expected + 4 * expected**0.5 + 2 else "."
        cut = f" These are the main {shown}." * (shown < len(self.episodes))
        counting = "" if first_row() else " Rows count from 0."
        count = counted(len(self.episodes), "episode")
        if lone == len(self.episodes):
            count = counted(lone, "isolated row")
        elif lone:
            count += f", of which {counted(lone, 'is an isolated row', 'are isolated rows')}"
        return f"{count}. {chance}{cut}{counting}"

    def _summary(self) -> Document:
        main = self._main_episodes()
        parts: list[Part] = (
            [self._count(len(main)), Equations(list(map(str, main)))] if main else []
        )
        return Document(verdict(self.odd, self.n, self), [*parts, *self._remarks()])

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        from .charts import blame_chart, trace_charts

        findings: list[str | Equations] = [*self._remarks()]
        charts, main = trace_charts(self), self._main_episodes(50)
        table = [[e.place, e.cause, f"{e.alarms:,}", number(e.peak, 3)] for e in main]
        if main:
            findings[:0] = [
                f"The main episode is {self._main_episodes(1)[0]}.",
                self._count(len(self.episodes)),
            ]
            charts.append(blame_chart(self))
        caption = first_of("Episodes", len(main), len(self.episodes)).replace("first", "main")
        grid = Grid(["", "cause", "alarms", "peak over limit"], table, caption, words=2)
        return Report(
            verdict(self.odd, self.n, self),
            findings or ["No row is out."],
            charts,
            [grid] * bool(main),
        )
