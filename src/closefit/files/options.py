"""What the user may say about a file, where the reader would otherwise guess."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from closefit.errors import ClosefitError, check_columns, option

MOST_COLUMNS = 1_000_000
LONGEST_LINE = 32 * 2**20
LARGEST_WORKBOOK = 2**30
MOST_WORKBOOK_CELLS = 200_000_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `read`, which describes them."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | bool | None = None
    skip: int = 0
    na: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    sheet: str | int | None = None
    transpose: bool = False
    keep_totals: bool = False
    classes: tuple[int, ...] = ()

    def __post_init__(self) -> None:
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
            return [f"only class {' and '.join(map(str, self.classes))}"]
        return ["transposed"] if self.transpose else []


def split_lists(arguments: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """The arguments with each a,b,c taken apart, unless that is a column's own name."""
    known = set(names)
    lists = ([text] if text in known else map(str.strip, text.split(",")) for text in arguments)
    return tuple(chain.from_iterable(lists))
