"""Expands a folder or a pattern such as data/*.csv into the files that it stands for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from closefit.errors import ClosefitError
from closefit.types import FilePath
from .paths import PARQUET_SUFFIXES

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_SORTED_DIGITS = 20  # numbers in names are padded to the length of a 64-bit integer, to be sorted


class Part(str):
    """The path of a file that was found in a folder or by a pattern."""

    __slots__ = ()

    @property
    def keys(self) -> dict[str, str | None]:
        """The values of its Hive partition, from folders such as year=2024."""
        keys: dict[str, str | None] = {}
        for folder in Path(self).parts[:-1]:
            if "=" in folder[1:]:
                name, value = folder.split("=", 1)
                keys[unquote(name)] = None if value == _HIVE_NULL else unquote(value)
        return keys


def expanded(paths: Sequence[FilePath]) -> Iterator[FilePath]:
    """The paths, with each folder and pattern replaced by its files."""
    for path in paths:
        place = Path(path).expanduser()
        if place.is_dir():
            yield from _in_order(_parquet_in(place), f"the folder {path} has no Parquet file")
        elif not place.exists() and re.search(r"[*?]", os.fspath(path)):
            yield from _in_order(_matching(place), f"no file matches {path}")
        else:
            yield path


def _matching(pattern: Path) -> list[Path]:
    names = glob.glob(os.fspath(pattern), recursive=True)  # noqa: PTH207  It may be absolute.
    files = []
    for match in map(Path, names):
        if match.is_dir():
            files.extend(_parquet_in(match))
        else:
            files.append(match)
    return files


def _parquet_in(folder: Path) -> list[Path]:
    if any((folder / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        raise ClosefitError(
            f'{folder} is a Zarr store. In Python, pass zarr.open("{folder}", mode="r").'
        )
    if (folder / "_delta_log").exists():
        raise ClosefitError(
            f'{folder} is a Delta table. In Python, pass polars.scan_delta("{folder}").'
        )
    files = []
    for path in folder.rglob("*"):
        # Spark and other writers start their metadata and unfinished files with _ or a dot.
        is_hidden = any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
        if path.suffix.lower() in PARQUET_SUFFIXES and path.is_file() and not is_hidden:
            files.append(path)
    return files


def _in_order(files: list[Path], if_none: str) -> list[Part]:
    """The files in natural order, with part.2 before part.10."""
    if not files:
        raise ClosefitError(f"{if_none}. Name the files, or a pattern such as 'data/*.csv'.")
    return sorted({Part(file) for file in files}, key=_natural_key)


def _natural_key(name: str) -> tuple[str, str]:
    padded = re.sub(r"\d+", lambda number: number[0].zfill(_SORTED_DIGITS), name)
    return padded, name
