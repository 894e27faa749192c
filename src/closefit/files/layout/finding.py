"""Works out, from the top of a grid of cells, where its table is and what its columns hold."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.sources.cells import (
    Cell,
    Record,
    Syntax,
    as_text,
    find_decimal_mark,
)
from closefit.sources.roles import SAMPLE_ROWS, guess_labels, kind_of
from ..options import MOST_COLUMNS, Options
from .header import UNIT, Header, Line, Shape, find_header, first_row, given_header

_MOST_GROUPS = 8
_RULE = re.compile(r"[-=_~+|:` ]*(?:[-=_~]{3}|```\w*)[-=_~+|: ]*")


@dataclass(frozen=True)
class Layout:
    """Where a table is in its grid, and what each column holds."""

    syntax: Syntax
    header: Header
    names: tuple[str, ...]
    roles: str
    """A letter per column: n for numbers, t for labels, _ for nothing."""
    fractional: frozenset[int]
    """Columns with decimals, in which a lone 1,234 is more likely a slip than a grouping."""
    long_integers: frozenset[int]
    """Columns of whole numbers with more digits than float64 has."""
    units: dict[int, str]
    """The unit that is typed after each number of a column, where one is."""
    solid: int
    """The first line that is plainly a row."""
    guessed: dict[str, str]
    """The columns of numbers that seem to be no measurements."""

    def having(self, roles: str) -> tuple[str, ...]:
        """The names of the columns with any of these roles."""
        return tuple(
            name for name, role in zip(self.names, self.roles, strict=True) if role in roles
        )

    def positions(self, names: Sequence[str]) -> list[int]:
        position = {name: j for j, name in enumerate(self.names)}
        return [position[name] for name in names]

    def number(self, cells: Sequence[Cell], j: int) -> float | None:
        """What `Syntax.number` makes of a row's cell, less the column's unit."""
        cell = cells[j]
        if j in self.units and isinstance(cell, str):
            cell = cell.removesuffix(self.units[j]).rstrip() or cell
        return self.syntax.number(cell)

    def account(self) -> list[str]:
        line, first = self.header.line, self.header.first_data
        phrases = ["decimal commas"] if self.syntax.decimal == "," else []
        phrases.append(f"header on line {line}" if line else "no header")
        if first > (line or 0) + 1:
            phrases.append(f"data from line {first}")
        return phrases


def is_blank(cells: Sequence[Cell]) -> bool:
    """Whether a record holds nothing, or only a ruled line."""
    first = next((cell for cell in cells if cell != ""), None)
    if first is None:
        return True
    ruled = isinstance(first, str) and first[0] in "-=_~+|:`"
    return ruled and all(not c or (isinstance(c, str) and _RULE.fullmatch(c)) for c in cells)


def is_comment(cells: Sequence[Cell]) -> bool:
    """Whether a record starts as a comment does. A label such as #12 is not one."""
    first = cells[0]
    return isinstance(first, str) and bool(
        re.match(r"//|%(?!\w)|#(?!\d|N/A|N[AV]$|.*[!?]$)", first)
    )


def distinct_names(given: Sequence[str]) -> tuple[str, ...]:
    """Names with x1, x2, … for the missing and _2, _3, … after the repeated."""
    tidy = [unicodedata.normalize("NFC", " ".join(name.split())) for name in given]
    taken, names, uses = set(tidy), dict[str, None](), Counter[str]()
    for j, name in enumerate(tidy, 1):
        stem = name or f"x{j}"
        candidate = stem
        while candidate in names or (candidate != name and candidate in taken):
            uses[stem] += 1
            candidate = f"{stem}_{uses[stem] + 1}"
        names[candidate] = None
    return tuple(names)


def find_layout(records: Sequence[Record], options: Options, separator: str | None) -> Layout:
    records = [r for r in records if r.line > options.skip and not is_blank(r.cells)]
    if not records:
        raise ClosefitError("there is nothing in it. Check the export that wrote it.")
    if (widest := max(len(record.cells) for record in records)) > MOST_COLUMNS:
        raise ClosefitError(f"a row has {widest:,} columns, over the limit of {MOST_COLUMNS:,}.")
    syntax = options.syntax("." if options.decimal else find_decimal_mark(records, separator))
    lines = [Line(n, cells, syntax.kinds(cells), is_comment(cells)) for n, cells in records]
    given = 0 if isinstance(options.header, bool | None) else options.header

    shape = _shape([line for line in lines if line.number > given], separator in (" ", "  "))
    if options.header is True:
        given = next((line for line in lines if shape.names_in(line)), lines[0]).number
    if given:
        header = given_header(lines, shape, given)
    elif options.header is None:
        header = find_header(lines, shape, syntax)
    else:
        header = Header(None, [], lines[first_row(lines, shape)].number)

    body = [x for x in lines if x.number >= header.first_data and shape.fits(x) and _is_row(x)]
    names = distinct_names(header.names or [""] * shape.width)
    options = options.among(names)
    columns = [[line.cells[j] for line in body] for j in range(shape.width)]
    kinds = ["".join(line.kinds[j] for line in body) for j in range(shape.width)]
    roles = list(map(kind_of, columns, kinds))
    texts = (j for j, role in enumerate(roles) if role == "t" or "n" not in kinds[j])
    units = {j: unit for j in texts if (unit := _unit_of(columns[j], syntax))}
    roles = ["n" if j in units else role for j, role in enumerate(roles)]
    forced = dict.fromkeys(options.numeric, "n") | dict.fromkeys(options.labels, "t")
    roles = [forced.get(name, role) for name, role in zip(names, roles, strict=True)]
    numeric = [j for j, role in enumerate(roles) if role == "n"]
    titles = [header.names[j] if header.names else None for j in numeric]
    guessed = _guessed(titles, [columns[j][:SAMPLE_ROWS] for j in numeric], syntax)
    return Layout(
        syntax=syntax,
        header=header,
        names=names,
        roles="".join(roles),
        fractional=frozenset() if options.decimal else _fractional(columns, syntax),
        long_integers=frozenset(j for j, cells in enumerate(columns) if _has_long_integers(cells)),
        units=units,
        solid=next((line.number for line in body if shape.is_solid(line)), 0),
        guessed={n: why for i, why in guessed.items() if (n := names[numeric[i]]) not in forced},
    )


def _is_row(line: Line) -> bool:
    """Whether a line below the header counts as evidence of what the columns hold."""
    return "n" in line.kinds and not (line.comment and 2 * line.kinds.count("n") < len(line.kinds))


def _shape(lines: Sequence[Line], spaced: bool) -> Shape:
    """The width that most numbers are found in, and the columns that mostly hold them."""
    rows = [line for line in lines if _is_row(line)]
    if not rows:
        raise ClosefitError(
            "there is no row of numbers in it. If there should be, "
            f"set {option('sep', '…')}, {option('decimal', '…')} or {option('skip', '…')}."
        )
    votes: Counter[int] = Counter()
    for line in rows:
        votes[len(line.kinds)] += line.kinds.count("n")
    width = votes.most_common(1)[0][0]
    rows = [line for line in rows if len(line.kinds) == width]
    used = max(len(line.kinds.rstrip("_")) for line in lines if len(line.kinds) <= width)
    if any(len(line.kinds) == used and line.kinds.count("t") > 1 for line in lines[:50]):
        width = used  # only the rows end in a separator
    elif all(line.kinds[used:].strip("_") == "" for line in lines):
        width = used
    rows = rows[len(rows) // 2 :] if len(rows) > 3 else rows  # clear of titles that hold numbers
    columns = zip(*(line.kinds[:width] for line in rows), strict=True)
    numeric = [j for j, k in enumerate(columns) if k.count("n") >= max(k.count("t"), 1)]
    return Shape(width, numeric, spaced)


def _guessed(titles: list[str | None], columns: list[list[Cell]], syntax: Syntax) -> dict[int, str]:
    """`guess_labels` for cells. A column that starts with a small fraction need not be read."""
    head, integer = np.full((len(columns[0]) if columns else 0, len(columns)), 0.5), []
    for j, cells in enumerate(columns):
        first = syntax.number(cells[0]) if cells else None
        if not (first and first % 1 > 0 and first < 1e4):
            head[:, j] = np.array(list(map(syntax.number, cells)), float)
        integer.append(not any(isinstance(c, str) and syntax.decimal in c for c in cells[:3]))
    return guess_labels(titles, head, np.array(integer))


def _unit_of(cells: list[Cell], syntax: Syntax) -> str | None:
    """The one unit in cells such as 39.1 mm. A few round values, as of doses, are groups."""
    texts = {as_text(cell) for cell in cells if syntax.kinds([cell]) == "t"}
    measured = 2 * len(texts) > len(cells) and all(syntax.decimal in text for text in texts)
    if not texts or (len(texts) <= _MOST_GROUPS and not measured):
        return None
    unit = min(texts).lstrip("+-0123456789., ")
    numbers = [text.removesuffix(unit).rstrip() for text in texts]
    is_plain = all(map(syntax.plain.fullmatch, numbers))
    # Such as the seat 12A, or the date 01/03/2024.
    is_code = all(text.isalnum() for text in texts) or re.search(r"\d\d|^/\d", unit)
    return unit if is_plain and not is_code and UNIT.fullmatch(unit) else None


def _fractional(columns: list[list[Cell]], syntax: Syntax) -> frozenset[int]:
    return frozenset(
        j
        for j, cells in enumerate(columns)
        if any(isinstance(c, str) and syntax.decimal in c for c in cells[:50])
        and not any(syntax.other_mark in str(c) and syntax.decimal in str(c) for c in cells)
    )


def _has_long_integers(cells: list[Cell]) -> bool:
    return any(isinstance(c, str) and len(c) > 15 and c.lstrip("-").isdecimal() for c in cells[:50])
