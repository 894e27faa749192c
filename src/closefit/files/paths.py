"""Refuses, before any work, paths that cannot or must not be written."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from closefit.errors import ClosefitError
from closefit.types import FilePath

_NOT_WRITTEN = {".xlsx", ".xls", ".ods", ".json", ".npz", ".html", ".zip", ".las", ".laz", ".ply"}
_tables: set[tuple[int, ...]] = set()
"""The stamps of the files that this process has read as tables."""


def stamp(path: Path) -> tuple[int, ...]:
    """What tells a file from others, and from itself once it has changed."""
    found = path.stat()
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns


def note_table(path: Path) -> tuple[int, ...]:
    """The stamp of a file that is opened as a table, which no result or report may replace."""
    _tables.add(own := stamp(path))
    return own


def refuse_table(path: FilePath) -> None:
    if (target := Path(path).expanduser()).is_file() and stamp(target) in _tables:
        raise ClosefitError(f"{path} is also an input. Name another file for the output.")


def check_paths(inputs: Sequence[str], rows: str | None, *others: str | None) -> None:
    """Refuses outputs that are inputs too, that are each other, or that have no folder."""
    if rows and Path(rows).suffix.lower() in _NOT_WRITTEN:
        raise ClosefitError(
            f"cannot write rows to {rows}. Name a .csv, .tsv, .parquet, .arrow or .npy file."
        )
    if "-" in others:
        raise ClosefitError("only rows can go to standard output. Name a file.")
    with suppress(OSError, AttributeError):  # where standard output is no file at all
        shown = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(shown.st_mode) and any(os.path.samestat(shown, s) for s in _stats(inputs)):
            raise ClosefitError("standard output goes to an input. Send it to another file.")
    outputs = [Path(path).expanduser() for path in (rows, *others) if path and path != "-"]
    for output in outputs:
        if output.is_dir() or not output.parent.is_dir():
            problem = "it is a folder" if output.is_dir() else "its folder does not exist"
            raise ClosefitError(f"cannot write {output}: {problem}.")
        if output.is_file() and any(os.path.samestat(output.stat(), s) for s in _stats(inputs)):
            raise ClosefitError(f"{output} is also an input. Name another file for the output.")
    for first, second in combinations(outputs, 2):
        if first.resolve() == second.resolve():
            raise ClosefitError(f"two outputs would go to {first}. Name a file for each.")


def check_point_paths(inputs: Sequence[str], points: str | None, *others: str | None) -> None:
    """The same where the rows are points, which may go to a point cloud too."""
    if points and is_cloud(points):
        check_paths(inputs, None, points, *others)
    else:
        check_paths(inputs, points, *others)


def _stats(inputs: Sequence[str]) -> Iterator[os.stat_result]:
    for name in inputs:
        if name == "-":
            yield os.fstat(sys.stdin.fileno())
        elif (path := Path(name).expanduser()).exists():
            yield path.stat()


def is_cloud(path: str) -> bool:
    return path.lower().endswith((".las", ".laz", ".ply"))
