"""What the user may say about a file, where the reader would otherwise guess."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain
from typing import Literal, Self

from closefit.arguments import one_of
from closefit.errors import ClosefitError, check_columns, option
from closefit.sources.cells import Syntax

MOST_COLUMNS = 1_000_000
LONGEST_LINE = 32 * 2**20
LARGEST_WORKBOOK = 2**30
MOST_WORKBOOK_CELLS = 100_000_000
_END = 2**62


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read files. Each option overrides a guess, and is a keyword of `read` and a flag.

    Attributes:
        sep: The character between cells, or "tab" or "space".
        decimal: The decimal mark.
        encoding: The text's encoding, such as utf-8 or windows-1252.
        header: The line of the column names, counting from 1.
        skip: How many lines at the top to ignore.
        lines: The table's lines, as in 5:40, or 1:9,11: to pass over line 10.
        na: More marks for a gap, such as -200. The flag may be repeated.
        labels: Columns to take as labels even if they hold numbers.
        numeric: Columns to take as measurements, even if they look like labels or hold codes.
        below_limit: What a value such as <0.05 becomes: half of the limit, the limit, or a gap.
        sheet: A workbook's sheet, by name or by number from 1.
        transpose: The file has one variable per row.
        keep_totals: Fit rows that look like totals, limits or comments.
        keep_empty: A line of separators alone, above other rows, is a row of gaps.
        classes: Read only these classes of a point cloud, such as 2 for the ground, or 2,9.
    """

    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: int | None = None
    skip: int = 0
    lines: Sequence[str] = ()
    na: Sequence[str] = ()
    labels: Sequence[str] = ()
    numeric: Sequence[str] = ()
    below_limit: Literal["half", "limit", "gap"] | None = None
    sheet: str | None = None
    transpose: bool = False
    keep_totals: bool = False
    keep_empty: bool = False
    classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if field.default == ()):
            given = getattr(self, name)  # one value or several, and numbers as well as text
            several = given if isinstance(given, list | tuple | set) else [given]
            object.__setattr__(self, name, tuple(map(str, several)))
        object.__setattr__(self, "classes", split_lists(self.classes, ()))
        if not all(map(str.isdecimal, self.classes)):
            wrong = option("classes", ",".join(self.classes))
            raise ClosefitError(f"{wrong} is not a list of whole numbers, as in 2,9.")
        object.__setattr__(self, "lines", split_lists(self.lines, ()))
        if not all(re.fullmatch(r"\d+|\d*:\d*", span) for span in self.lines):
            wrong = option("lines", ",".join(self.lines))
            raise ClosefitError(f"{wrong} is not of the form 5:40, or 1:9,11: for several runs.")
        if self.decimal not in (None, ".", ","):
            raise ClosefitError(f'{option("decimal", self.decimal)} is not known. Give "." or ",".')
        if self.below_limit is not None:
            one_of("below_limit", self.below_limit, ("half", "limit", "gap"))
        if self.skip < 0 or (self.header or 0) < 0:
            raise ClosefitError("lines count from 1. Give no negative line number.")

    def among(self, names: Sequence[str]) -> Self:
        """The options for a file with these columns, which `labels` and `numeric` must name."""
        labels, numeric = split_lists(self.labels, names), split_lists(self.numeric, names)
        check_columns(labels + numeric, names)
        return replace(self, labels=labels, numeric=numeric)

    @cached_property
    def spans(self) -> list[range]:
        """The lines that are read, in order."""
        ends = [(span.split(":") * 2)[:2] for span in self.lines or [":"]]
        if self.header and self.lines:
            ends.append([str(self.header)] * 2)
        spans: list[range] = []
        for start, stop in sorted((int(first or 1), int(last or _END) + 1) for first, last in ends):
            spans.append(range(max(start, spans[-1].stop if spans else 1), stop))
            spans = spans if spans[-1] else spans[:-1]
        return spans or [range(0)]

    def has(self, line: int) -> bool:
        return any(line in span for span in self.spans)

    def without(self, first: int, last: int = _END) -> str:
        """The option, as it would be typed, that also leaves out these lines."""
        parts = [range(s.start, min(s.stop, first)) for s in self.spans]
        parts += [range(max(s.start, last + 1), s.stop) for s in self.spans]
        typed = (f"{p.start}:{p[-1] if p[-1] < _END else ''}" for p in parts if p)
        return option("lines", ",".join(typed))

    def doubt(self, line: int, reason: str, last: int | None = None) -> ClosefitError:
        """The refusal of a line, or of those up to `last`, that may or may not be data."""
        return ClosefitError(
            f"line {line} {reason}. Keep it as data with {option('keep_totals')}, "
            f"or leave it out with {self.without(line, last or line)}."
        )

    def syntax(self, decimal: str = ".") -> Syntax:
        """How cells are read, with this mark unless one was given."""
        return Syntax(self.decimal or decimal, self.na, self.below_limit)

    def account(self) -> list[str]:
        """Phrases on the options that change which rows a file has."""
        if self.classes:
            return [f"only class {' and '.join(self.classes)}"]
        return ["transposed"] if self.transpose else []


def split_lists(arguments: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """The arguments with each a,b,c taken apart, unless that is a column's own name."""
    known = set(names)
    lists = ([text] if text in known else map(str.strip, text.split(",")) for text in arguments)
    return tuple(chain.from_iterable(lists))
