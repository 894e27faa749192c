"""The odd rows of a table or a stream, in flat memory."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from closefit.inference.monitor import Monitor
from closefit.sources import Block, Source, label_texts, labels_in, no_rows, stack, with_labels
from closefit.types import Data, Floats
from .check import Check
from .diagnosis import Diagnosis
from .episodes import Episode, Gathering

_TRACE_POINTS = 2000


class Alarm(NamedTuple):
    """An odd row: its position from 0, its time or label, its distances and who is to blame."""

    row: int
    label: object
    t2: float
    q: float
    columns: dict[str, float]
    equations: tuple[str, ...]


class Alarms:
    """Yields each `Alarm`, and counts as it goes.

    Attributes:
        monitor: Has the `t2_limit` and the `q_limit`.
        rows: All rows so far.
        empty: Those with too few readings to be judged.
        gaps: (m,) The missing readings in each column.
        episodes: Those that have ended. All have, once the rows do.
        current: The one that is under way, if any.
    """

    def __init__(self, monitor: Monitor, source: Source, label: Data, name: str | None) -> None:
        self.monitor, self._rows, self._label = monitor, with_labels(source, label), name
        self._start()

    def _start(self) -> None:
        self.rows, self.empty, self.gaps = 0, 0, np.zeros(len(self._rows.columns), np.intp)
        self.episodes: list[Episode] = []
        self.current: Gathering | None = None
        self._trace, self._unchecked = Trace(), Counter[str]()

    def __iter__(self) -> Iterator[Alarm]:
        self._start()
        for block in self._rows.blocks():
            found = Diagnosis.of(block, self.monitor)
            self.rows += len(block)
            self.empty += int(found.unjudged.sum())
            self.gaps += 0 if found.gaps is None else found.gaps
            if found.equations and found.residuals is not None:
                hidden = np.isnan(found.residuals).sum(axis=0).tolist()
                self._unchecked += Counter(dict(zip(found.equations, hidden, strict=True)))
            self._trace.add(block, found)
            odd, excess = np.flatnonzero(found.outliers), found.excess
            for i, label in zip(odd.tolist(), labels_in(block.take(odd)), strict=True):
                row, broken = int(block.numbers[i]), found.broken(i)
                self._end_before(row)
                self.current = self.current or Gathering(found.columns, row, label)
                self.current.add(
                    row, label, float(excess[i]), found.contributions[i], broken, found.alpha
                )
                yield Alarm(row, label, found.t2[i], found.q[i], found.blamed(i), broken)
        self._end_before(sys.maxsize)
        if not self.rows:
            raise no_rows()

    def _end_before(self, row: int) -> None:
        if self.current and not self.current.reaches(row):
            self.episodes.append(self.current.episode())
            self.current = None

    def result(self) -> Check:
        """All that was found, once the rows have ended."""
        monitor, (trace, labels) = self.monitor, self._trace.points()
        return Check(
            n=self.rows,
            odd=sum(episode.alarms for episode in self.episodes),
            empty=self.empty,
            gaps={
                name: n for name, n in zip(self._rows.columns, self.gaps.tolist(), strict=True) if n
            },
            unchecked=dict(self._unchecked),
            t2_limit=monitor.t2_limit,
            q_limit=monitor.q_limit,
            alpha=monitor.alpha,
            episodes=tuple(self.episodes),
            label=self._label,
            trace=trace,
            trace_labels=labels,
        )


class Trace:
    """T² and Q along the rows in flat memory: of each stretch, the row that is furthest out."""

    def __init__(self) -> None:
        self._stretch, self._parts = 1, list[Block]()

    def add(self, block: Block, found: Diagnosis) -> None:
        figures = np.column_stack([np.nan_to_num(found.excess, nan=-1.0), found.t2, found.q])
        while block.numbers[-1] >= _TRACE_POINTS * self._stretch:
            self._stretch *= 2
        self._parts.append(self._thinned(Block(figures, (), block.numbers, labels=block.labels)))
        if len(self._parts) > 8:
            self._parts = [self._thinned(stack(self._parts))]

    def _thinned(self, block: Block) -> Block:
        stretches = block.positions // self._stretch
        order = np.lexsort([-block.values[:, 0], stretches])
        return block.take(order[np.unique(stretches[order], return_index=True)[1]])

    def points(self) -> tuple[Floats, tuple[str | None, ...]]:
        kept = self._thinned(stack(self._parts))
        labels = label_texts(kept)
        return np.column_stack([kept.positions, kept.values[:, 1:]]), labels
