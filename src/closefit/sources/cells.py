"""What one cell holds: a number, a gap or text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, isnan, nan
from typing import NamedTuple

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.types import Array

Cell = str | float


class Record(NamedTuple):
    """The cells of one row, and the line on which it starts."""

    line: int
    cells: list[Cell]


_GAP_MARKS = r"""
    na n/a n.a. n.a nan -nan null none missing <na> \n ? . .. ... - -- --- – — * ** *** **** *****
    #n/a #na #nv #null! #div/0! #value! #num! #ref! #name?
"""
GAPS = frozenset(["", *_GAP_MARKS.split()])
GROUPING = " '’\u00a0\u202f\u2009"

_SIGNS = str.maketrans("−–dD０１２３４５６７８９．－＋", "--ee0123456789.-+")
_DRESSED = re.compile(r"(\(?)([-+−–]?)[$€£¥]?\s?([-+−–]?[\d.,].*?)\s?[$€£¥]?(%?)(\)?)")
_ALMOST_A_NUMBER = re.compile(r"[<>≤≥~]=?\s*[-+]?[\d.,]+|[-+]?\d+[.,]\d+\s?[^\d.,:/-]{0,8}")
_BELOW_LIMIT = re.compile(
    r"[<≤]=?\s*([\d.,][-+\d.,e]*)|<\s*(?:LO[DQR]|M?DL|RL)|n\.?d\.?|b\.?d\.?l\.?|BLO?Q|not detected",
    re.IGNORECASE,
)
_UNCERTAINTY = re.compile(r"(?<=\d)\s*(?:(?:±|\+/-)\s*[\d.,]+(?:[eE][-+]?\d+)?%?$|\([\d.,]+\))")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Syntax:
    """How a file writes numbers and gaps."""

    decimal: str = "."
    marks: Sequence[str] = ()
    """The user's own marks for a gap."""
    below_limit: str | None = None
    """What a cell such as <0.05 becomes."""

    @property
    def other_mark(self) -> str:
        """The mark that may group thousands, since it is not the decimal mark."""
        return "," if self.decimal == "." else "."

    @cached_property
    def plain(self) -> re.Pattern[str]:
        """A number with no grouping, currency or other dress."""
        mark = re.escape(self.decimal)
        return re.compile(rf"[-+]?(?:[0-9]+{mark}?[0-9]*|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?")

    @cached_property
    def grouped(self) -> re.Pattern[str]:
        """A number in groups of three digits, or in the Indian manner."""
        group, mark = f"[{self.other_mark}{GROUPING}]", re.escape(self.decimal)
        whole = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
        return re.compile(rf"[-+]?(?:{whole})(?:{mark}[0-9]*)?")

    def with_gaps(self, values: Array) -> Array:
        """The values with NaN for the marks that are numbers: -200 also stands for -200.0."""
        texts = [mark.replace(",", ".") for mark in self.marks]
        marks = [float(text) for text in texts if Syntax().plain.fullmatch(text)]
        if not marks:
            return values
        stored = np.array(marks, values.dtype if values.dtype.kind == "f" else float)
        return np.where(np.isin(values, stored), nan, values)

    def number(self, cell: Cell) -> float | None:
        """The cell's value, NaN for a gap, or None for text."""
        if not isinstance(cell, str):
            return cell
        if self.plain.fullmatch(cell):
            return float(cell.replace(",", "."))
        lowered = cell.lower()
        if lowered in GAPS or cell in self.marks:
            return nan
        if lowered in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"):
            return float(cell)
        if self.below_limit and (below := _BELOW_LIMIT.fullmatch(cell)):
            if self.below_limit == "gap":
                return nan
            limit = self.number(below[1]) if below[1] else None
            return limit and (limit / 2 if self.below_limit == "half" else limit)
        if (bare := _UNCERTAINTY.sub("", cell, 1)) != cell:  # 0.61 ± 0.02, or 1050(8)
            return self.number(bare)
        return self._dressed_number(cell)

    def remedy(self, cell: str, column: str) -> str:
        """What to do about a cell that is not a number."""
        gap = f"make it a gap with {option('na', cell[:40])}"
        if not is_below_limit(cell):
            return f"Correct it, {gap}, or make the column a label with {option('labels', column)}."
        if self.below_limit:
            return f"It states no limit. Type one, as in <0.05, or {gap}."
        rules = ["half", "limit", "gap"] if any(map(str.isdigit, cell)) else ["gap"]
        choices = " or ".join(option("below_limit", rule) for rule in rules)
        return f"Say what a value below the limit becomes, with {choices}."

    def _dressed_number(self, cell: str) -> float | None:
        """A number as a spreadsheet formats it: (1,200.50), −3, $4 or 5%."""
        parts = _DRESSED.fullmatch(cell) if len(cell) < 64 else None
        if not parts or bool(parts[1]) != bool(parts[5]):
            return None
        digits = (parts[2] + parts[3]).translate(_SIGNS)
        if "e" in digits and not re.search(r"[.,].*e|e[-+]", digits):  # a code such as 3D12
            return None
        if self.grouped.fullmatch(digits):
            digits = re.sub(f"[{self.other_mark}{GROUPING}]", "", digits)
        if not self.plain.fullmatch(digits):
            return None
        digits = digits.replace(",", ".")
        value = float(digits + "e-2" if parts[4] and "e" not in digits.lower() else digits)
        return -value if parts[1] else value

    def kinds(self, cells: Iterable[Cell]) -> str:
        """A letter per cell: n for a number, g for a gap mark, _ for nothing, t for text."""
        return "".join(map(self._kind, cells))

    def _kind(self, cell: Cell) -> str:
        value = self.number(cell)
        if value is None:
            return "t"
        if not isnan(value):
            return "n"
        return "g" if cell else "_"


def is_below_limit(cell: Cell) -> bool:
    """Text such as <0.06, <LOD or ND."""
    return isinstance(cell, str) and bool(_BELOW_LIMIT.fullmatch(cell))


def is_almost_a_number(cell: Cell) -> bool:
    """Text such as <0.01 or 2.5 kg, which belongs to a numeric column and not to labels."""
    return is_below_limit(cell) or (
        isinstance(cell, str) and bool(_ALMOST_A_NUMBER.fullmatch(cell))
    )


def reads_either_way(cell: Cell) -> bool:
    """Whether a cell such as 1,234 may have a decimal mark or a thousands separator."""
    return isinstance(cell, str) and bool(_EITHER_WAY.fullmatch(cell))


def as_text(cell: Cell) -> str:
    """A cell as a name or a label: 400, not 400.0."""
    if isinstance(cell, str):
        return cell
    whole = isfinite(cell) and cell.is_integer() and abs(cell) < 1e16
    return str(int(cell)) if whole else repr(cell)


def find_decimal_mark(records: Sequence[Record], separator: str | None) -> str:
    """The mark under which more cells are numbers. Stops where both readings are as likely."""
    point, comma = Syntax("."), Syntax(",")
    votes, whole = {".": 0, ",": 0}, set()
    doubtful: list[tuple[int, int, str]] = []
    for line, cells in records:
        for j, cell in enumerate(cells[:300]):
            if not isinstance(cell, str):
                continue
            if "." not in cell and "," not in cell:
                if cell.lstrip("-").isdigit():
                    whole.add(j)
            elif reads_either_way(cell):
                doubtful.append((line, j, cell))
            elif point.plain.fullmatch(cell) or point.kinds([cell]) == "n":
                votes["."] += 1
            elif comma.kinds([cell]) == "n":
                votes[","] += 1
    if any(votes.values()) or not doubtful:
        return max(votes, key=votes.__getitem__)

    line, _, cell = doubtful[0]
    marks = {cell[-4] for _, _, cell in doubtful}
    if marks == {","} and separator == ";":
        return ","
    if marks == {"."} and separator != ";":
        return "."
    if marks == {","} and separator == "," and whole & {j for _, j, _ in doubtful}:
        return "."
    raise ClosefitError(
        f'"{cell}" on line {line} may have a decimal mark or a thousands separator, and no other '
        f"cell tells which. Say which with {option('decimal', '.')} or {option('decimal', ',')}."
    )
