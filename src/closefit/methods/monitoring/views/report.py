"""The report on a check."""

from typing import TYPE_CHECKING

from closefit.display import Grid, Report, number
from .charts import blame_chart, trace_charts
from .summary import MOST_REPORTED_EPISODES, episode_count, main_episodes, remarks, verdict

if TYPE_CHECKING:
    from ..check import Check


def check_report(check: "Check") -> Report:
    report = Report(verdict(check.odd, check.n, check), [], trace_charts(check), [])
    if check.episodes:
        (first,) = main_episodes(check, 1)
        report.findings.append(f"The main episode is {first}.")
        report.findings.append(episode_count(check, len(check.episodes)))
        report.charts.append(blame_chart(check))
        report.tables.append(_episode_table(check))
    report.findings += remarks(check)
    if not report.findings:
        report.findings.append("No row is out.")
    return report


def _episode_table(check: "Check") -> Grid:
    rows = [
        [episode.place, episode.cause, f"{episode.alarms:,}", number(episode.peak, 3)]
        for episode in main_episodes(check, MOST_REPORTED_EPISODES)
    ]
    caption = "Episodes"
    if len(rows) < len(check.episodes):
        caption += f" (the main {len(rows)} of {len(check.episodes):,})"
    return Grid(["", "cause", "alarms", "peak over limit"], rows, caption, words=2)
