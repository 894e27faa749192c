"""The flags that say how files are read, which all commands share."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from cyclopts import Group, Parameter

from closefit import PCA, NeuralPCA, load
from closefit.cli.terminal import note, progress_bar
from closefit.errors import ClosefitError
from closefit.methods.checks import whole_number
from closefit.sources.files import Table, open_table
from closefit.sources.files.options import Options

_CLUSTER = Group("Cluster", sort_key=3)

Files = Annotated[list[str], Parameter(allow_leading_hyphen=False, name="FILE")]
Count = Annotated[str | None, Parameter(name=["-k", "--components"], metavar="N")]
Names = Annotated[list[str] | None, Parameter(json_list=False)]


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
        if self.scheduler is not None and self.workers is not None:
            raise ClosefitError("--scheduler and --workers clash. Give one.")
        from closefit.sources.files.cluster import on_cluster

        workers = None if self.workers is None else whole_number("workers", self.workers, 1, 256)
        return on_cluster(files, options, self.scheduler, workers)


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


def saved_model(path: str) -> Any:
    """A saved result. A learner stands for its components."""
    saved = load(path)
    return saved.model() if isinstance(saved, NeuralPCA) else saved


def saved_components(path: str) -> PCA:
    """A saved result that has to be components."""
    model = saved_model(path)
    if not isinstance(model, PCA):
        raise ClosefitError(f"{path} holds no components. Save some with `closefit pca --save`.")
    return model


def count(text: str | None) -> Any:
    """The value of -k as the library takes it."""
    if text in (None, "all", "auto"):
        return None if text == "all" else text
    try:
        return int(text or "")
    except ValueError:
        raise ClosefitError(f'-k {text} is not a whole number, "all" or "auto".') from None


def _classes(text: str | None) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(","))) if text else ()
    except ValueError:
        raise ClosefitError(
            f"--classes {text} is not a list of whole numbers, as in 2,9."
        ) from None
