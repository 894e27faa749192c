"""Wording that several summaries share."""

import numpy as np

from closefit.errors import counted, first_row
from closefit.types import Mask

MOST_ROWS = 40
MOST_COMPONENTS = 8


def size(n: float, width: int, noun: str = "row") -> str:
    """Such as "10 rows in 2 columns"."""
    return f"{counted(n, noun)} in {counted(width, 'column')}"


def left_out(dropped: int, noun: str = "row") -> list[str]:
    return [f"Left out: {counted(dropped, noun)} with a gap."] if dropped else []


def first_of(caption: str, shown: int, total: int) -> str:
    """A table's caption, which says so if the table is cut short."""
    return caption if shown >= total else f"{caption} (the first {shown} of {total:,})"


def set_aside(inliers: Mask | None, dropped: int, noun: str, how_far: str) -> list[str]:
    if inliers is None:
        return []
    count = counted(len(inliers) - int(inliers.sum()) - dropped, noun)
    said = f"Set aside as outliers: {count}{how_far and ', the farthest ' + how_far}."
    if not dropped and 0 < len(rows := (np.flatnonzero(~inliers) + first_row()).tolist()) <= 5:
        which = "That is row" if len(rows) == 1 else "Those are rows"
        said += f" {which} {', '.join(map(str, rows))}{'' if first_row() else ', counting from 0'}."
    return [said]


def blame(shares: dict[str, float]) -> str:
    """The columns behind an odd row."""
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
