"""The odd rows of a table or a stream, in flat memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from closefit.sources import Source, labels_in, no_rows, with_labels
from .diagnosis import Monitor


class Alarm(NamedTuple):
    """An odd row: its position from 0, its first label, its distances and the columns to blame."""

    row: int
    label: object
    t2: float
    q: float
    columns: dict[str, float]


class Alarms:
    """Yields each `Alarm`, and counts as it goes.

    Attributes:
        monitor: Has the `t2_limit` and the `q_limit`.
        rows: All rows so far.
        empty: Those with too few readings to be judged.
        gaps: (m,) The missing readings in each column.
    """

    def __init__(self, monitor: Monitor, source: Source) -> None:
        self.monitor, self.rows, self.empty = monitor, 0, 0
        self.gaps = np.zeros(len(source.columns), np.intp)
        self._rows = with_labels(source, *source.schema.all_labels[:1] or [None])

    def __iter__(self) -> Iterator[Alarm]:
        self.rows, self.empty, self.gaps = 0, 0, 0 * self.gaps
        for block in self._rows.blocks():
            found = self.monitor(block)
            self.rows += len(block)
            self.empty += int(found.unjudged.sum())
            self.gaps += 0 if found.gaps is None else found.gaps
            odd = np.flatnonzero(found.outliers)
            for i, label in zip(odd.tolist(), labels_in(block.take(odd)), strict=True):
                yield Alarm(int(block.numbers[i]), label, found.t2[i], found.q[i], found.blamed(i))
        if not self.rows:
            raise no_rows()
