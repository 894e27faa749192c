"""The printouts of diagnoses and checks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from closefit.display import MOST_ROWS, Document, Equations, Grid, Part, first_of, number
from closefit.display.wording import blame
from closefit.errors import counted, first_row
from closefit.types import Indices

if TYPE_CHECKING:
    from ..check import Check
    from ..diagnosis import Diagnosis
    from ..episodes import Episode

_MOST_EPISODES = 20


def diagnosis_summary(found: "Diagnosis") -> Document:
    odd = np.flatnonzero(found.outliers)
    worst = odd[np.argsort(-found.excess[odd], kind="stable")][: MOST_ROWS // 2]
    rows = [
        [str(i), blame(found.blamed(i)), number(found.t2[i], 4), number(found.q[i], 4)]
        for i in worst
    ]
    caption = first_of("The oddest first", len(rows), len(odd))
    table = Grid(["row, from 0", "columns behind it", "T²", "Q"], rows, caption, words=2)
    parts: list[Part] = [*about_gaps(found.columns, found.gaps, int(found.unjudged.sum()))]
    return Document(verdict(len(odd), len(found.t2), found), parts + [table] * bool(rows))


def about_gaps(columns: Sequence[str], gaps: Indices | None, unjudged: int) -> list[str]:
    """Which readings are missing, and how many rows that leaves with too few."""
    if gaps is None or not gaps.any():
        return []
    order = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    named = ", ".join(f'"{columns[j]}" ({gaps[j]:,})' for j in order[:20])
    more = f" and {len(order) - 20:,} more columns" * (len(order) > 20)
    failed = f" Not judged, having too few readings: {counted(unjudged, 'row')}." * bool(unjudged)
    return [f"Readings are missing in {named}{more}.{failed}"]


def verdict(odd: int, rows: int, found: "Diagnosis | Check") -> str:
    """How many rows are out, and by which limits."""
    limits = {"T²": found.t2_limit, "Q": found.q_limit}
    beyond = " or ".join(f"{name} above {number(x, 4)}" for name, x in limits.items() if x < np.inf)
    rate = number(100 * found.alpha)
    return f"{odd:,} of {rows:,} rows are out ({beyond}), at a false alarm rate of {rate}%."


def check_summary(check: "Check") -> Document:
    main = main_episodes(check)
    parts: list[Part] = (
        [episode_count(check, len(main)), Equations(list(map(str, main)))] if main else []
    )
    return Document(verdict(check.odd, check.n, check), [*parts, *remarks(check)])


def main_episodes(check: "Check", most: int = _MOST_EPISODES) -> list["Episode"]:
    """The longest and the highest, in order."""
    ranked = sorted(check.episodes, key=lambda each: -each.alarms * np.log(2 * each.peak) ** 2)
    return sorted(ranked[:most], key=lambda each: each.start)


def remarks(check: "Check") -> list[str]:
    hidden = ", ".join(f"{name} ({rows:,})" for name, rows in list(check.unchecked.items())[:20])
    missing = about_gaps(list(check.gaps), np.array([*check.gaps.values()]), check.empty)
    return missing + [f"So these equations went unchecked, in so many rows: {hidden}."] * bool(
        hidden
    )


def episode_count(check: "Check", shown: int) -> str:
    lone = sum(episode.alarms == 1 for episode in check.episodes)
    expected = check.alpha * check.n
    chance = f"Chance alone would give about {expected:,.{int(expected < 10)}f} alarms"
    chance += ", far fewer." if check.odd > expected + 4 * expected**0.5 + 2 else "."
    cut = f" These are the main {shown}." * (shown < len(check.episodes))
    counting = "" if first_row() else " Rows count from 0."
    count = counted(len(check.episodes), "episode")
    if lone == len(check.episodes):
        count = counted(lone, "isolated row")
    elif lone:
        count += f", of which {counted(lone, 'is an isolated row', 'are isolated rows')}"
    return f"{count}. {chance}{cut}{counting}"
