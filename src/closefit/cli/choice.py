"""The flags that say which columns take part."""

from dataclasses import dataclass
from typing import TypedDict

from cyclopts import Group, Parameter

from closefit.cli.flags import Names
from closefit.cli.terminal import note
from closefit.errors import option
from closefit.files.options import split_lists
from closefit.files.table import Table
from closefit.inputs import open_file_source
from closefit.sources import names_in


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
        """The keywords for a library call. Notes a column that may take part by mistake."""
        chosen = Chosen(columns=named(self.columns, table), exclude=named(self.exclude, table))
        source = open_file_source(table)
        for name in source.readers[0].counters if self.columns is None else ():
            if name in table.columns and name not in names_in(source, chosen["exclude"]):
                remedy = f"leave it out with {option('exclude', name)}"
                note(f'Column "{name}" counts up by one. If it is no measurement, {remedy}.')
        return chosen


def named(arguments: list[str] | None, table: Table) -> list[str] | None:
    """The names in some arguments, which may be lists."""
    return (
        None if arguments is None else list(split_lists(arguments, open_file_source(table).names))
    )
