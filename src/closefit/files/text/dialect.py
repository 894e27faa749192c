"""What separates the cells of a line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

from closefit.errors import ClosefitError, option
from closefit.sources.cells import Cell, Record, Syntax
from ..layout.finding import is_blank
from .chunking import Chunk

SPACES = " "
ALIGNED = "  "
"""Two or more spaces, which lets a label hold single ones."""
NAMES = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space", ALIGNED: "space"}

_SAMPLE_BYTES = 2**14
_WORDS = re.compile(r'"([^"]*)"(?=\s|$)|([^ \t]+(?: (?:±|\+/-) [\d.,]+)?)')
_POINT, _COMMA = Syntax("."), Syntax(",")
_WITH_UNIT = re.compile(r"-?\d+\.\d+ [^\W\d]{1,4}")
_WIDE_GAP = re.compile(r"\s\s+|\t")


def records(chunk: Chunk, separator: str) -> Iterator[Record]:
    """A chunk's cells, without the spaces around them."""
    lines = chunk.data.decode().replace("\0", "").split("\n")[:-1]
    if separator in (SPACES, ALIGNED):
        for number, line in enumerate(lines, chunk.line):
            if separator == ALIGNED:
                yield Record(number, list(_WIDE_GAP.split(line.strip())))
            else:
                yield Record(number, [quoted or bare for quoted, bare in _WORDS.findall(line)])
        return
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    number = chunk.line
    try:
        for cells in reader:
            yield Record(number, [cell.strip() for cell in cells])
            number = chunk.line + reader.line_num
    except csv.Error as error:
        raise ClosefitError(f"line {number}: {error}. Check that every quote closes.") from None


def given_separator(text: str) -> str:
    separator = {"\\t": "\t", "tab": "\t", "space": SPACES}.get(text, text)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise ClosefitError(f'{option("sep", text)} is not one ASCII character, "tab" or "space".')
    return separator


def find_separator(head: Chunk, skip: int) -> str:
    """The separator under which a header fits, and after that, most digits fall in numbers."""
    if hint := re.match(rb'"?sep=([ -~\t])', head.data):
        return hint[1].decode()
    lines = head.data.split(b"\n", skip + 400)[skip:-1]
    filling = _SAMPLE_BYTES * len(lines) // max(sum(map(len, lines)), 1)
    lines = lines[: max(filling, 12 if len(lines) < 100 else 100)]
    sample = Chunk(b"\n".join(lines) + b"\n", head.line + skip, len(lines), False)
    candidates = [s for s in NAMES if s == SPACES or s.encode() in sample.data]
    scores = {separator: _score(sample, separator) for separator in candidates}
    if any(4 * scores[s][1] > scores[SPACES][1] for s in scores if s in "\t;|"):
        scores[SPACES] = scores[ALIGNED] = (False, 0)  # then spaces are within cells
    most = max(digits for _, digits in scores.values())
    return max((s for s in scores if 3 * scores[s][1] >= most), key=scores.__getitem__)


def _score(sample: Chunk, separator: str) -> tuple[bool, int]:
    """Whether a line of names tops the rows of the commonest width, and the digits in those."""
    try:
        lines = [cells for _, cells in records(sample, separator) if not is_blank(cells)]
    except ClosefitError:
        return False, 0
    rows = [(len(cells), _digits(cells)) for cells in lines]
    # The later lines are the table; titles above it may split in any way.
    numeric = [width for width, digits in rows if digits]
    widths = Counter(reversed(numeric[len(numeric) // 2 :]))
    width, count = (widths.most_common(1) or [(0, 0)])[0]
    if not count or (width == 1 and separator != SPACES):
        return False, 0
    first = next(i for i, (cells, digits) in enumerate(rows) if digits and cells == width)
    if width == 1 and any(len(cells) == 1 and "," in str(cells[0]) for cells in lines[:first]):
        return False, 0  # x,y names two columns, and not one with decimal commas
    return first > 0 and rows[first - 1][0] == width, sum(d for w, d in rows if w == width)


def _digits(cells: list[Cell]) -> int:
    """The digits in those of the first cells that are numbers, under either decimal mark."""
    texts = map(str, cells[:100])
    numbers = (
        text
        for text in texts
        if "n" in _POINT.kinds([text]) + _COMMA.kinds([text]) or _WITH_UNIT.fullmatch(text)
    )
    return sum(character.isdigit() for text in numbers for character in text)
