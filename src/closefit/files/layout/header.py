"""Tells the column names from titles above them, units below them and data."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.sources.cells import Cell, Syntax, as_text, is_below_limit

UNIT = re.compile(
    r"[\[(].*[\])]|.{0,10}[/%‰°µμ^²³·].{0,10}|-|units?|"
    r"[kMGhdcmunp]?(m|g|s|l|L|Pa|bar|V|A|W|Wh|J|N|Nm|Hz|mol|M|eV|S|Ohm|AU)[23]?|"
    r"pp[mbt]|min|h|hr|sec|days?|years?|deg ?[CF]?|rad|K|C|F|ft|in|lb|psi|rpm|counts?|cps|"
    r"a\.u\.|.*\^.*|deg\w+|(?i:volts?|amps?|watts?|met(?:er|re)s?|kelvin|celsius|percent|unitless)"
)
_KIND = re.compile(
    r"(?i)\d+[sdn]|avg|smp|min|max|tot|std|mean|(int|float)(eger|\d*)|double|numeric|string|TS|RN"
)
"""How a logger got a column's values, or what type they have."""
_ABOUT = re.compile(r"(?i)method|technique|instrument|description|mode|type")
"""The caption of a line that says something about each column, and does not name it."""


class Line(NamedTuple):
    """A record with its cells' kinds, and how it sits in the table's columns."""

    number: int
    cells: list[Cell]
    kinds: str
    comment: bool


class Header(NamedTuple):
    """The names, if there are any, and where the data starts."""

    line: int | None
    names: list[str]
    first_data: int


class Shape(NamedTuple):
    """What the rows of the table look like."""

    width: int
    numeric: list[int]
    spaced: bool
    """Whether spaces separate the cells, so that any prose has several."""

    def fits(self, line: Line) -> bool:
        return len(line.kinds.rstrip("_")) <= self.width <= len(line.kinds)

    def numbers_in(self, line: Line) -> str:
        """The kinds of a line's cells in the numeric columns."""
        kinds = line.kinds.ljust(self.width, "_")
        return "".join(kinds[j] for j in self.numeric)

    def is_solid(self, line: Line) -> bool:
        """Whether a line is mostly numbers, with no text where numbers belong."""
        kinds = self.numbers_in(line)
        filled = len(kinds) - kinds.count("_")
        if line.comment or not self.fits(line) or "t" in kinds:
            return False
        return "n" in kinds and 2 * filled > len(kinds)

    def names_in(self, line: Line) -> list[str] | None:
        """A line's cells as the names of the columns, if it has enough of them."""
        names = list(map(as_text, line.cells))
        if line.comment:
            names[0] = names[0].lstrip("#% ")
        if self.spaced and (not names[0] or (len(names) == self.width + 1 and names[0][-1] == ":")):
            names = names[1:]
        if len(names) == self.width - 1 and 0 not in self.numeric:
            names.insert(0, "")  # R leaves out the name of its row labels
        if len(names) < self.width or any(names[self.width :]):
            return None
        named, needed = sum(bool(names[j]) for j in self.numeric), len(self.numeric)
        enough = named >= (needed if names[0] else needed - 1) or 3 * named > 2 * needed
        return names[: self.width] if named and enough else None


def find_header(lines: Sequence[Line], shape: Shape, syntax: Syntax) -> Header:
    """Walks up from the first solid row to the nearest line of words."""
    solid = next((i for i, line in enumerate(lines) if shape.is_solid(line)), None)
    if solid is None:
        solid = next(i for i, line in reversed(list(enumerate(lines))) if "n" in line.kinds)
    top = solid
    while top and (lines[top - 1].comment or not _is_words(lines[top - 1], shape)):
        top -= 1
    if top:
        above = lines[top - 1]
        names = shape.names_in(lines[top - 2]) if top > 1 else None
        if names and _is_mistyped(above, shape):
            return Header(lines[top - 2].number, names, above.number)
        after_units = top + (top < solid and _is_units(lines[top]))
        if header := _among(lines[:top], shape, lines[after_units].number):
            return header
    return _without_words(lines, solid, shape, syntax)


def given_header(lines: Sequence[Line], shape: Shape, number: int) -> Header:
    at = next((i for i, line in enumerate(lines) if line.number == number), None)
    if at is None:
        raise ClosefitError(f"{option('header', number)} names an empty line. Lines count from 1.")
    names = shape.names_in(lines[at]) or list(map(as_text, lines[at].cells))
    if any(names[shape.width :]):
        raise _miscounted(lines[at], shape)
    below = at + 1
    while (
        below < len(lines)
        and _is_words(lines[below], shape)
        and not _is_mistyped(lines[below], shape)
    ):
        below += 1
    first_data = lines[below].number if below < len(lines) else lines[-1].number + 1
    return Header(number, (names + [""] * shape.width)[: shape.width], first_data)


def first_row(lines: Sequence[Line], shape: Shape) -> int:
    """The index of the first row of data in a table without a header."""
    top = next((i for i, line in enumerate(lines) if shape.is_solid(line)), 0)
    while top and _may_be_data(lines[top - 1], shape):
        top -= 1
    return top


def _among(lines: Sequence[Line], shape: Shape, first_data: int) -> Header | None:
    """The names in a header that ends these lines. They win over groups, units and kinds."""

    def belongs(line: Line) -> bool:
        full = shape.names_in(line) is not None or (shape.fits(line) and not line.comment)
        return full and line.comment == lines[-1].comment and "n" not in shape.numbers_in(line)

    def are_distinct(names: list[str]) -> bool:
        own = [names[j] for j in shape.numeric if names[j]]
        return len(set(own)) == len(own)

    run = [lines[-1], *takewhile(belongs, lines[-2:-6:-1])]
    named = [(line, names) for line in run if (names := shape.names_in(line))]
    if not named or not (named[0][0] is run[0] or _is_units(run[0])):
        return None
    named = [pair for pair in named if not _ABOUT.fullmatch(pair[1][0])] or named
    worded = [(line, names) for line, names in named if not _is_units(line)] or [named[:2][-1]]
    full = (pair for pair in worded if pair is worded[0] or all(pair[1][j] for j in shape.numeric))
    line, names = next((pair for pair in full if are_distinct(pair[1])), worded[0])
    above = run[run.index(line) + 1 :]
    if above and not are_distinct(names):  # a merged cell names the group of the columns below it
        cells = list(map(as_text, above[0].cells))
        groups: Iterator[str] = accumulate(cells, lambda last, cell: cell or last)
        names = [f"{group} {name}".strip() for group, name in zip(groups, names, strict=False)]
    return Header(line.number, names, first_data)


def _is_words(line: Line, shape: Shape) -> bool:
    """Whether the numeric columns hold more words than numbers, as names and titles do."""
    if not shape.fits(line):
        return line.kinds.count("t") > 2 * line.kinds.count("n")
    kinds = shape.numbers_in(line)
    return "t" in kinds and "n" not in kinds


def _is_mistyped(line: Line, shape: Shape) -> bool:
    """Whether a line that holds no number is a row all the same, such as <0.1,<0.2."""
    cells = [line.cells[j] for j in shape.numeric] if shape.fits(line) else line.cells
    numeric = (re.match(r"[<>≤≥~]?[-+]?\.?\d|$", as_text(c)) or is_below_limit(c) for c in cells)
    return all(numeric) and not _is_units(line)


def _is_units(line: Line) -> bool:
    """Whether most of a line's cells are units, or kinds of value."""
    cells = [text for cell in line.cells if (text := as_text(cell).lstrip("# "))]
    units = sum(bool(UNIT.fullmatch(cell) or _KIND.fullmatch(cell)) for cell in cells)
    return "n" not in line.kinds and 2 * units > len(cells)


def _may_be_data(line: Line, shape: Shape) -> bool:
    """Such a line is read as data and, if it is faulty, refused: it is never skipped."""
    if line.comment:
        return False
    if shape.fits(line):
        kinds = shape.numbers_in(line)
        return "t" not in kinds or ("n" in kinds and 2 * kinds.count("_") < len(kinds))
    numbers = line.kinds.count("n")
    return numbers > max(line.kinds.count("t"), 1)  # a lone number is a count of the rows


def _without_words(lines: Sequence[Line], solid: int, shape: Shape, syntax: Syntax) -> Header:
    """The header where no line of words fits: in a comment, made of numbers, or absent."""
    top = min(first_row(lines, shape), solid)
    for at in range(top, solid + 1):
        line, names = lines[at], shape.names_in(lines[at])
        if names and shape.fits(line) and _names_by_number(line, lines[at + 1 :], shape, syntax):
            below = at + 1 + (at + 1 < solid and _is_units(lines[at + 1]))
            return Header(line.number, names, lines[below].number)
    if top:
        above = lines[top - 1]
        worded = above.comment and "n" not in above.kinds
        if worded and (header := _among(lines[:top], shape, lines[top].number)):
            return header
        if not (above.comment or shape.spaced or shape.fits(above)) and above.kinds.count("t") > 1:
            raise _miscounted(above, shape)
    return Header(None, [], lines[top].number)


def _names_by_number(line: Line, below: Sequence[Line], shape: Shape, syntax: Syntax) -> bool:
    """Whether a first row with numbers in it names the columns, as wavelengths and years do."""
    below = [row for row in below[:200] if shape.is_solid(row)]
    kinds = shape.numbers_in(line)
    at = [j for j, kind in zip(shape.numeric, kinds, strict=True) if kind == "n"]
    if not below or not at:
        return False
    if kinds.count("t") > kinds.count("n"):
        return True
    values = np.array([syntax.number(line.cells[j]) for j in at], dtype=float)
    rows = np.array([[syntax.number(row.cells[j]) for j in at] for row in below], dtype=float)
    steps = np.diff(values)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    # Each number against the range of its column below, widened by that range on both sides.
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    apart = np.mean((values < 2 * low - high) | (values > 2 * high - low)) > 0.5
    even = len(at) > 2 and np.abs(steps).max() <= 1.2 * np.abs(steps).min()
    corner_is_free = line.kinds[0] == "_" and all(row.kinds[0] != "_" for row in below)
    counting = len(at) > 1 and (steps == 1).all()  # years, or the numbers that pandas gives
    # A first point may lie apart too, but it has the size of the others, and any digits.
    sizes = np.abs(values) / np.maximum(np.abs(low + high) / 2, 1e-300)
    alike = ((sizes > 0.5) & (sizes < 2)).all() and (
        not even or np.ptp(values) > 0.3 * np.abs(values).max()
    )
    if not counting and (alike or (len(at) < 5 and not even and (values % 1).any())):
        return False
    if corner_is_free or "t" in kinds:
        return bool(apart or even or counting)
    if counting and apart and len(below) > 1 and 1800 < values[0] < 2200:
        return True

    row_steps = np.diff(rows) * np.sign(steps[:1])
    if len(at) < 3 or np.all(np.ptp(row_steps, axis=1) <= 0.2 * np.abs(row_steps).min(axis=1)):
        return False
    whole = (values % 1 == 0).all() and np.mean(rows % 1 > 0) > 0.5
    # A round first point, such as 100, 200, 300, is neither a narrow band nor far above the rest.
    band = np.ptp(values) < 0.3 * np.abs(values).max() or (sizes > 20).all()
    if apart and len(below) > 2 and (len(at) > 4 or (even and whole and band)):
        return True
    if even and whole and values[0] == 0 and steps[0] == 1:  # pandas numbers its columns so
        return True
    if (even and len(at) > 4) or (apart and len(below) > 4 and (even or whole)):
        raise ClosefitError(
            f"line {line.number} may be data, or a header made of numbers. "
            f"Say which with {option('header', line.number)} or {option('header', False)}."
        )
    return False


def _miscounted(line: Line, shape: Shape) -> ClosefitError:
    return ClosefitError(
        f"line {line.number} has {len(line.kinds.rstrip('_'))} names, but the rows have "
        f"{shape.width} cells. Quote cells that hold the separator, set it with "
        f"{option('sep', '…')}, or pass over a title with {option('skip', line.number)}."
    )
