"""The flags that say how files are read, which all commands share."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from closefit.arguments import not_both, whole_number
from closefit.cli.flags import Names
from closefit.cli.terminal import note, progress_bar
from closefit.errors import ClosefitError
from closefit.files import Table, open_table
from closefit.files.options import Options

_CLUSTER = Group("Cluster", sort_key=3)


@Parameter(name="*", group=Group("Reading (each flag overrides a guess)", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How files are read.

    Attributes:
        sep: The character between cells, or "tab" or "space".
        decimal: The decimal mark.
        encoding: The text's encoding, such as utf-8 or windows-1252.
        header: The line of the column names, counting from 1.
        no_header: There are no column names.
        skip: How many lines at the top to ignore.
        na: One more mark for a gap, such as -200. May be repeated.
        labels: A column to take as a label even if it holds numbers. May be repeated.
        numeric: A column to take as numbers even if it looks like labels. May be repeated.
        sheet: A workbook's sheet, by name or by number from 1.
        transpose: The file has one variable per row.
        keep_totals: Fit rows that look like totals.
        classes: Read only these classes of a point cloud, such as 2 or 2,9.
        scheduler: Have the Dask cluster at this address read the files.
        workers: Have so many local worker processes read the files.
    """

    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: int | None = None
    no_header: bool = False
    skip: int = 0
    na: Annotated[Names, Parameter(allow_leading_hyphen=True)] = None
    labels: Names = None
    numeric: Names = None
    sheet: str | None = None
    transpose: bool = False
    keep_totals: bool = False
    classes: str | None = None
    scheduler: Annotated[str | None, Parameter(group=_CLUSTER)] = None
    workers: Annotated[int | None, Parameter(group=_CLUSTER)] = None

    @contextmanager
    def table(self, files: Sequence[str], *, once: bool = False) -> Iterator[Table]:
        """The files' table. Afterwards, one line says how it was read."""
        options = Options(
            sep=self.sep,
            decimal=self.decimal,
            encoding=self.encoding,
            header=False if self.no_header else self.header,
            skip=self.skip,
            na=tuple(self.na or ()),
            labels=tuple(self.labels or ()),
            numeric=tuple(self.numeric or ()),
            sheet=self.sheet,
            transpose=self.transpose,
            keep_totals=self.keep_totals,
            classes=_classes(self.classes),
        )
        if once and hasattr(signal, "siginterrupt"):
            import polars  # noqa: F401  It makes reads ignore Ctrl-C, so undo that after loading it.

            signal.siginterrupt(signal.SIGINT, True)
        with progress_bar(), self._opened(files, options, once) as table:
            yield table
        note(f"Read {table.description}.")

    def _opened(
        self, files: Sequence[str], options: Options, once: bool
    ) -> AbstractContextManager[Table]:
        if self.scheduler is None and self.workers is None:
            return nullcontext(open_table(files, options, once=once))
        not_both(scheduler=self.scheduler, workers=self.workers)
        from closefit.files.cluster import on_cluster

        workers = None if self.workers is None else whole_number("workers", self.workers, 1, 256)
        return on_cluster(files, options, self.scheduler, workers)


def _classes(text: str | None) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(","))) if text else ()
    except ValueError:
        raise ClosefitError(
            f"--classes {text} is not a list of whole numbers, as in 2,9."
        ) from None
