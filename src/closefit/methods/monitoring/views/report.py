"""The report on a check."""

from typing import TYPE_CHECKING

from closefit.display import Equations, Grid, Report, first_of, number
from .charts import blame_chart, trace_charts
from .summary import episode_count, main_episodes, remarks, verdict

if TYPE_CHECKING:
    from ..check import Check


def check_report(check: "Check") -> Report:
    findings: list[str | Equations] = [*remarks(check)]
    charts, main = trace_charts(check), main_episodes(check, 50)
    table = [[e.place, e.cause, f"{e.alarms:,}", number(e.peak, 3)] for e in main]
    if main:
        findings[:0] = [
            f"The main episode is {main_episodes(check, 1)[0]}.",
            episode_count(check, len(check.episodes)),
        ]
        charts.append(blame_chart(check))
    caption = first_of("Episodes", len(main), len(check.episodes)).replace("first", "main")
    grid = Grid(["", "cause", "alarms", "peak over limit"], table, caption, words=2)
    return Report(
        verdict(check.odd, check.n, check),
        findings or ["No row is out."],
        charts,
        [grid] * bool(main),
    )
