"""Files, as people save them."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from closefit.errors import ClosefitError
from closefit.files.formats import reader_for
from closefit.files.options import Options
from closefit.files.reader import Reader
from closefit.files.table import Table, about
from closefit.files.text import open_text
from closefit.types import FilePath

__all__ = ["Table", "open_table", "read"]


def read(
    path: FilePath | Sequence[FilePath],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | bool | None = None,
    skip: int = 0,
    na: str | float | Sequence[str | float] = (),
    labels: str | Sequence[str] = (),
    numeric: str | Sequence[str] = (),
    sheet: str | int | None = None,
    transpose: bool = False,
    keep_totals: bool = False,
    classes: int | Sequence[int] = (),
) -> Table:
    """Opens text, a workbook, Parquet, Arrow, `.npy`, a sparse matrix or a point cloud.

    Every keyword overrides a guess; `Table.description` says what was guessed.

    Args:
        path: A file, several with the same columns, or "-" for standard input.
        sep: The character between cells, or "tab" or "space".
        decimal: The decimal mark, "." or ",".
        encoding: The text's encoding, such as "utf-8" or "windows-1252".
        header: The line of the column names, counting from 1; False if there is none.
        skip: How many lines at the top to ignore.
        na: More marks for a gap, such as -200.
        labels: Columns to take as labels even if they hold numbers.
        numeric: Columns to take as numbers even if they look like labels.
        sheet: A workbook's sheet, by name or by number from 1.
        transpose: The file has one variable per row.
        keep_totals: Fit rows that look like totals.
        classes: Read only these classes of a point cloud, such as 2 for the ground.
    """
    options = Options(
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        header=header,
        skip=skip,
        na=_texts(na),
        labels=_texts(labels),
        numeric=_texts(numeric),
        sheet=sheet,
        transpose=transpose,
        keep_totals=keep_totals,
        classes=tuple(map(int, _texts(classes))),
    )
    return open_table([path] if isinstance(path, str | os.PathLike) else path, options)


def open_table(paths: Sequence[FilePath], options: Options, *, once: bool = False) -> Table:
    """The table in some files. With `once`, a pipe is read as it flows and not kept."""
    if not paths:
        raise ClosefitError("there is no file to read. Give at least one.")
    if once and len(paths) == 1 and _is_pipe(paths[0]) and not options.transpose:
        with about(name := _name(paths[0])):
            return Table([open_text(name, lambda: _open_pipe(paths[0]), options, None)], False)
    return Table([_open_file(path, options) for path in paths])


def _open_file(path: FilePath, options: Options) -> Reader:
    with about(name := _name(path)):
        if not _is_pipe(path):
            return reader_for(name, Path(path).expanduser().absolute(), options)
        # Accuracy may take a second pass, and a pipe gives only one.
        spool = tempfile.TemporaryDirectory(prefix="closefit-")
        with _open_pipe(path) as pipe, Path(spool.name, "input").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        reader = reader_for(name, Path(copy.name), options)
        weakref.finalize(reader, spool.cleanup)
        return reader


def _is_pipe(path: FilePath) -> bool:
    return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()


def _open_pipe(path: FilePath) -> Any:
    return nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")


def _name(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def _texts(values: str | float | Sequence[str | float]) -> tuple[str, ...]:
    return tuple(map(str, values if isinstance(values, list | tuple | set) else [values]))
