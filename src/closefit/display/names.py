"""Users' names and labels, cut to fit in a chart."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from os.path import commonprefix

from closefit.errors import printable

_MOST_LETTERS = 24
_CONTEXT = 4  # the letters shown before the place where two names differ


def short(text: object, most: int = _MOST_LETTERS) -> str:
    """A name with its end cut off, if it has more than `most` letters."""
    shown = printable(str(text))
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def abridged(text: object, most: int = _MOST_LETTERS) -> str:
    """A name with its middle cut out if it is too long, since ids differ at their ends."""
    shown = printable(str(text))
    if len(shown) <= most:
        return shown
    head = most // 3
    return f"{shown[:head]}…{shown[head + 1 - most :]}"


def distinct(names: Sequence[object], most: int = _MOST_LETTERS) -> list[str]:
    """Names cut to fit, so that each still differs from the others. Equal ones are numbered."""
    whole = [printable(str(name)) for name in names]
    shared = dict.fromkeys(whole, 0)
    for pair in pairwise(sorted(shared)):
        common = len(commonprefix(pair))  # noqa: RUF071, as these are not paths
        for name in pair:
            shared[name] = max(shared[name], common)

    shown = []
    seen = Counter[str]()
    for name in whole:
        text = _cut_around(name, shared[name], most)
        seen[text] += 1
        shown.append(text if seen[text] == 1 else f"{text} ({seen[text]})")
    return shown


def _cut_around(name: str, place: int, most: int) -> str:
    """A name cut to `most` letters, among which are its start and the letter at `place`."""
    if len(name) <= most or place < most - _CONTEXT:
        return short(name, most)
    head = most // 3
    tail = most - head - 1
    start = min(place - _CONTEXT, len(name) - tail)
    return f"{name[:head]}…{short(name[start:], tail)}"
