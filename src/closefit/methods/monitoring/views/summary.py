"""The printouts of diagnoses and checks."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from closefit.display import MOST_ROWS, Document, Equations, Grid, Part, first_of, number
from closefit.display.wording import blame
from closefit.errors import counted, first_row
from closefit.inference.episodes import Episode

if TYPE_CHECKING:
    from ..check import Check
    from ..diagnosis import Diagnosis

_MOST_EPISODES = 20
_MOST_NAMES = 20


def diagnosis_summary(found: "Diagnosis") -> Document:
    parts: list[Part] = []
    if found.gaps is not None:
        counts = dict(zip(found.columns, found.gaps.tolist(), strict=True))
        parts += _missing_readings(counts, int(found.unjudged.sum()))
    odd = np.flatnonzero(found.outliers)
    if len(odd):
        oddest = odd[np.argsort(-found.excess[odd], kind="stable")][: MOST_ROWS // 2]
        rows = [
            [str(i), blame(found.blamed(i)), number(found.t2[i], 4), number(found.q[i], 4)]
            for i in oddest
        ]
        caption = first_of("The oddest first", len(rows), len(odd))
        parts.append(Grid(["row, from 0", "columns behind it", "T²", "Q"], rows, caption, words=2))
    return Document(verdict(len(odd), len(found.t2), found), parts)


def check_summary(check: "Check") -> Document:
    parts: list[Part] = []
    main = main_episodes(check, _MOST_EPISODES)
    if main:
        parts += [episode_count(check, len(main)), Equations(list(map(str, main)))]
    return Document(verdict(check.odd, check.n, check), [*parts, *remarks(check)])


def verdict(odd: int, rows: int, found: "Diagnosis | Check") -> str:
    """How many rows are out, and by which limits."""
    limits = {"T²": found.t2_limit, "Q": found.q_limit}
    beyond = " or ".join(
        f"{name} above {number(limit, 4)}" for name, limit in limits.items() if limit < np.inf
    )
    rate = number(100 * found.alpha)
    return f"{odd:,} of {rows:,} rows are out ({beyond}), at a false alarm rate of {rate}%."


def main_episodes(check: "Check", most: int) -> list[Episode]:
    """The longest and the highest episodes, in the order of their rows."""

    def importance(episode: Episode) -> float:
        return episode.alarms * math.log(2 * episode.peak) ** 2

    main = sorted(check.episodes, key=importance, reverse=True)[:most]
    return sorted(main, key=lambda episode: episode.start)


def episode_count(check: "Check", shown: int) -> str:
    """How many episodes there are, and how many alarms chance would give."""
    total = len(check.episodes)
    isolated = sum(episode.alarms == 1 for episode in check.episodes)
    count = counted(total, "episode")
    if isolated == total:
        count = counted(isolated, "isolated row")
    elif isolated:
        count += f", of which {counted(isolated, 'is an isolated row', 'are isolated rows')}"

    expected = check.alpha * check.n
    decimals = 1 if expected < 10 else 0
    chance = f"Chance alone would give about {expected:,.{decimals}f} alarms"
    # Four standard deviations above a Poisson count's mean, and 2 for the skew of a small one.
    if check.odd > expected + 4 * math.sqrt(expected) + 2:
        chance += ", far fewer"

    sentences = [f"{count}.", f"{chance}."]
    if shown < total:
        sentences.append(f"These are the main {shown}.")
    if not first_row():
        sentences.append("Rows count from 0.")
    return " ".join(sentences)


def remarks(check: "Check") -> list[str]:
    """What could not be checked."""
    sentences = _missing_readings(check.gaps, check.empty)
    if check.unchecked:
        named = list(check.unchecked.items())[:_MOST_NAMES]
        hidden = ", ".join(f"{name} ({rows:,})" for name, rows in named)
        sentences.append(f"So these equations went unchecked, in so many rows: {hidden}.")
    return sentences


def _missing_readings(counts: Mapping[str, int], unjudged: int) -> list[str]:
    """Which readings are missing, and how many rows that leaves with too few."""
    columns = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    if not columns:
        return []
    named = ", ".join(f'"{name}" ({counts[name]:,})' for name in columns[:_MOST_NAMES])
    if len(columns) > _MOST_NAMES:
        named += f" and {len(columns) - _MOST_NAMES:,} more columns"
    text = f"Readings are missing in {named}."
    if unjudged:
        text += f" Not judged, having too few readings: {counted(unjudged, 'row')}."
    return [text]
