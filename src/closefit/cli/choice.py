"""The flags that say which columns take part."""

from dataclasses import dataclass
from typing import TypedDict

from cyclopts import Group, Parameter

from closefit.cli.flags import Names
from closefit.sources.files import Table


class Chosen(TypedDict):
    """The keywords that choose columns in a library call."""

    columns: list[str] | None
    exclude: list[str] | None


@Parameter(name="*", group=Group("Columns", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which columns take part.

    Attributes:
        columns: The columns to use, as in a,b,c or first:last. Without it, all numeric ones.
        exclude: Columns to leave out, given in the same way.
    """

    columns: Names = None
    exclude: Names = None

    def of(self, table: Table) -> Chosen:
        """The keywords for a library call."""
        return {"columns": named(self.columns, table), "exclude": named(self.exclude, table)}


def named(arguments: list[str] | None, table: Table) -> list[str] | None:
    """The names in some arguments. A column's own name wins over a list or a range."""
    if arguments is None:
        return None
    known, names = set(table.names), list[str]()
    for argument in arguments:
        for piece in [argument] if argument in known else map(str.strip, argument.split(",")):
            first, _, last = piece.partition(":")
            if piece not in known and first in table.columns and last in table.columns:
                start, stop = sorted([table.columns.index(first), table.columns.index(last)])
                names += table.columns[start : stop + 1]
            else:
                names.append(piece)
    return names
