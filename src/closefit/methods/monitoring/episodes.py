"""Alarms that follow each other closely, gathered into episodes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from closefit.display import number
from closefit.display.wording import blame
from closefit.errors import counted, first_row, row_name
from closefit.saving.records import Saved
from closefit.types import Floats
from .diagnosis import main_columns

_QUIET_ROWS, _MOST_QUIET_ROWS = 4, 20
"""Each alarm lets its episode outlast so many more quiet rows, up to a most."""


@dataclass(frozen=True)
class Episode(Saved, kind="Episode"):
    """A run of alarms, perhaps with short pauses.

    Attributes:
        start: The position of its first alarm, from 0.
        end: That of its last.
        start_label: The time or label of the first.
        end_label: That of the last.
        alarms: How many rows in it are out.
        peak: Its largest distance, as a multiple of the limit.
        columns: Those most to blame, with their shares.
        equations: Under relations, those most often broken, with the share of the alarms.
    """

    start: int
    end: int
    start_label: str | None
    end_label: str | None
    alarms: int
    peak: float
    columns: dict[str, float]
    equations: dict[str, float]

    @property
    def place(self) -> str:
        if self.start == self.end:
            return row_name(self.start, self.start_label)
        first = first_row()
        times = f" ({self.start_label} to {self.end_label})" if self.start_label else ""
        return f"rows {self.start + first} to {self.end + first}{times}"

    @property
    def cause(self) -> str:
        noun = "equations" if len(self.equations) > 1 else "equation"
        broken = f"; breaks the {noun} for {', '.join(self.equations)}" * bool(self.equations)
        return f"blame {blame(self.columns)}{broken}"

    def __str__(self) -> str:
        size = f"{counted(self.alarms, 'alarm')}, up to " * (self.alarms > 1)
        return f"{self.place}: {size}{number(self.peak, 3)} times the limit; {self.cause}"


class Gathering:
    """An episode that is under way. It ends as a cumulative sum does, when its credit runs out."""

    def __init__(self, columns: tuple[str, ...], row: int, label: object) -> None:
        self.columns, self.first, self.last = columns, (row, label), (row, label)
        self.alarms, self.peak, self.credit = 0, 0.0, 0.0
        self.blame, self.broken = np.zeros(len(columns)), Counter[str]()

    def reaches(self, row: int) -> bool:
        return row - self.last[0] - 1 <= self.credit

    def add(
        self,
        row: int,
        label: object,
        excess: float,
        shares: Floats,
        broken: tuple[str, ...],
        alpha: float,
    ) -> None:
        left = self.credit - max(row - self.last[0] - 1, 0)
        self.credit = min(left + min(_QUIET_ROWS, 0.1 / alpha), _MOST_QUIET_ROWS)
        self.last, self.alarms, self.peak = (row, label), self.alarms + 1, max(self.peak, excess)
        self.blame += shares
        self.broken.update(broken)

    def episode(self) -> Episode:
        (start, start_label), (end, end_label) = self.first, self.last
        labels = (None if label is None else str(label) for label in (start_label, end_label))
        most = max(self.broken.values(), default=0)
        broken = {name: n / self.alarms for name, n in self.broken.most_common(4) if 3 * n >= most}
        columns = main_columns(self.columns, self.blame / self.alarms)
        return Episode(
            start, end, next(labels), next(labels), self.alarms, self.peak, columns, broken
        )
