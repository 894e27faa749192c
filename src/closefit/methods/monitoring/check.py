"""What a check of rows in order found."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from closefit.display import Document, Report
from closefit.sources import Source
from closefit.types import Data, Floats
from ..reporting import Reporting
from .episodes import Episode
from .views.summary import check_summary

if TYPE_CHECKING:
    from closefit.display.style import Chart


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

    def plot(self) -> "Chart":
        """The chart of the distances along the rows, with the episodes shaded."""
        from .views.charts import excess_chart

        return excess_chart(self)

    def _summary(self) -> Document:
        return check_summary(self)

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        from .views.report import check_report

        return check_report(self)
