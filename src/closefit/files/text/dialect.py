"""Finds what separates the cells of a line, and splits lines into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from closefit.errors import ClosefitError, option
from closefit.sources.cells import Cell, Record, Syntax
from ..layout.finding import LEAST_RECORDS
from ..layout.lines import is_blank
from .chunking import Chunk

SPACES = " "
"""Any run of spaces or tabs."""
ALIGNED = "  "
"""Two or more spaces, which lets a label hold single ones."""
NAMES = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space", ALIGNED: "space"}
"""The separators that are tried. Of two that do equally well, the earlier wins."""

# Every separator is tried in Python, so the sample is small.
SAMPLE_LINES = 400
_SAMPLE_BYTES = 2**14
_LINES_PAST_TITLES = 100
_CELLS_SCORED = 100

# The preferred separator loses only to one that puts so many times the digits in numbers.
_RARE_SEPARATOR_LEAD = 4  # a tab, semicolon or bar is preferred to spaces
_HEADER_LEAD = 3  # a separator under which a header fits is preferred to all

_SPACED_CELL = re.compile(r'"([^"]*)"(?=\s|$)|([^ \t]+(?: (?:±|\+/-) [\d.,]+)?)')
"""A quoted cell, or a bare one with its uncertainty, as in 0.61 ± 0.02."""
_WIDE_SPACE = re.compile(r"\s\s+|\t")
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])')
_WITH_UNIT = re.compile(r"-?\d+\.\d+ [^\W\d]{1,4}")
_POINT = Syntax(".")
_COMMA = Syntax(",")


class _Score(NamedTuple):
    """How well a separator splits some lines. Scores compare field by field."""

    has_header: bool = False  # whether the line above the first row has as many cells as the rows
    digits: int = 0  # in the rows' cells that are numbers


def records(chunk: Chunk, separator: str) -> Iterator[Record]:
    """A chunk's records, without the spaces around their cells."""
    lines = chunk.data.decode().replace("\0", "").split("\n")[:-1]
    if separator == ALIGNED:
        for number, line in enumerate(lines, chunk.line):
            yield Record(number, list(_WIDE_SPACE.split(line.strip())))
    elif separator == SPACES:
        for number, line in enumerate(lines, chunk.line):
            yield Record(number, [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)])
    else:
        ended = (line + "\n" for line in lines)
        reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
        number = chunk.line
        try:
            for cells in reader:
                yield Record(number, [cell.strip() for cell in cells])
                number = chunk.line + reader.line_num  # a quoted cell may span lines
        except csv.Error as error:
            raise ClosefitError(f"line {number}: {error}. Check that every quote closes.") from None


def given_separator(text: str) -> str:
    """The separator that the option `sep` stands for."""
    separator = {"\\t": "\t", "tab": "\t", "space": SPACES}.get(text, text)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise ClosefitError(f'{option("sep", text)} is not one ASCII character, "tab" or "space".')
    return separator


def find_separator(head: Chunk, skip: int) -> str:
    """The separator under which a header fits and, after that, most digits fall in numbers."""
    hint = _EXCEL_HINT.match(head.data)
    if hint:
        return hint[1].decode()
    sample = _first_lines(head, skip)
    scores = {
        separator: _score(sample, separator)
        for separator in NAMES
        if separator == SPACES or separator.encode() in sample.data
    }
    rare = max(scores.get(separator, _Score()).digits for separator in "\t;|")
    if _RARE_SEPARATOR_LEAD * rare > scores[SPACES].digits:  # then the spaces are within cells
        scores[SPACES] = scores[ALIGNED] = _Score()
    most = max(score.digits for score in scores.values())
    contenders = [each for each, score in scores.items() if _HEADER_LEAD * score.digits >= most]
    return max(contenders, key=scores.__getitem__)


def _first_lines(head: Chunk, skip: int) -> Chunk:
    """About `_SAMPLE_BYTES` of the lines after the skipped ones, or more if they are long."""
    lines = head.data.split(b"\n", skip + SAMPLE_LINES)[skip:-1]
    affordable = _SAMPLE_BYTES * len(lines) // max(sum(map(len, lines)), 1)
    least = LEAST_RECORDS if len(lines) < _LINES_PAST_TITLES else _LINES_PAST_TITLES
    lines = lines[: max(affordable, least)]
    return Chunk(b"\n".join(lines) + b"\n", head.line + skip, len(lines), last=False)


def _score(sample: Chunk, separator: str) -> _Score:
    try:
        lines = [cells for _, cells in records(sample, separator) if not is_blank(cells)]
    except ClosefitError:
        return _Score()
    digits = list(map(_digits_in_numbers, lines))
    numeric = [i for i in range(len(lines)) if digits[i]]
    if not numeric:
        return _Score()

    # The later lines are the table. Titles above it may split in any way.
    later = numeric[len(numeric) // 2 :]
    ((width, _),) = Counter(len(lines[i]) for i in reversed(later)).most_common(1)
    rows = [i for i in numeric if len(lines[i]) == width]
    above = lines[: rows[0]]
    if width == 1:
        # x,y names two columns, and not one with decimal commas.
        names_two = any(len(cells) == 1 and "," in str(cells[0]) for cells in above)
        if separator != SPACES or names_two:
            return _Score()
    has_header = bool(above) and len(above[-1]) == width
    return _Score(has_header, sum(digits[i] for i in rows))


def _digits_in_numbers(cells: list[Cell]) -> int:
    numbers = filter(_is_number, map(str, cells[:_CELLS_SCORED]))
    return sum(character.isdigit() for text in numbers for character in text)


def _is_number(text: str) -> bool:
    """Whether text is a number under either decimal mark, or a number with a short unit."""
    is_bare = _POINT.kinds([text]) == "n" or _COMMA.kinds([text]) == "n"
    return is_bare or bool(_WITH_UNIT.fullmatch(text))
