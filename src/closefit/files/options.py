"""What the user may say about a file, where the reader would otherwise guess."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Literal, Self

from closefit.errors import ClosefitError, check_columns, option

MOST_COLUMNS = 1_000_000
LONGEST_LINE = 32 * 2**20
LARGEST_WORKBOOK = 2**30
MOST_WORKBOOK_CELLS = 200_000_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read files. Each option overrides a guess, and is a keyword of `read` and a flag.

    Attributes:
        sep: The character between cells, or "tab" or "space".
        decimal: The decimal mark.
        encoding: The text's encoding, such as utf-8 or windows-1252.
        header: The line of the column names, counting from 1.
        skip: How many lines at the top to ignore.
        na: More marks for a gap, such as -200. The flag may be repeated.
        labels: Columns to take as labels even if they hold numbers.
        numeric: Columns to take as numbers even if they look like labels.
        sheet: A workbook's sheet, by name or by number from 1.
        transpose: The file has one variable per row.
        keep_totals: Fit rows that look like totals.
        classes: Read only these classes of a point cloud, such as 2 for the ground, or 2,9.
    """

    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: int | None = None
    skip: int = 0
    na: Sequence[str] = ()
    labels: Sequence[str] = ()
    numeric: Sequence[str] = ()
    sheet: str | None = None
    transpose: bool = False
    keep_totals: bool = False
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
        if self.decimal not in (None, ".", ","):
            raise ClosefitError(f'{option("decimal", self.decimal)} is not known. Give "." or ",".')
        if self.skip < 0 or (self.header or 0) < 0:
            raise ClosefitError("lines count from 1. Give no negative line number.")

    def among(self, names: Sequence[str]) -> Self:
        """The options for a file with these columns, which `labels` and `numeric` must name."""
        labels, numeric = split_lists(self.labels, names), split_lists(self.numeric, names)
        check_columns(labels + numeric, names)
        return replace(self, labels=labels, numeric=numeric)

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
