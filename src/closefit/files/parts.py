"""A folder or a pattern as the files that it stands for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from closefit.errors import ClosefitError
from closefit.types import FilePath

PARQUET = ".parquet", ".pq", ".parq"


class Part(str):
    """The path of one of them."""

    __slots__ = ()

    @property
    def keys(self) -> dict[str, str | None]:
        """Those of its partition, from folders such as year=2024."""
        pairs = (folder.split("=", 1) for folder in Path(self).parts[:-1] if "=" in folder[1:])
        return {
            unquote(k): None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs
        }


def expanded(paths: Sequence[FilePath]) -> Iterator[FilePath]:
    for path in paths:
        place = Path(path).expanduser()
        if place.is_dir():
            yield from _in_order(_parts_in(place), f"the folder {path} has no Parquet file")
        elif not place.exists() and re.search(r"[*?]", os.fspath(path)):
            matches = glob.glob(os.fspath(place), recursive=True)  # noqa: PTH207  It may be absolute.
            files = [p for m in map(Path, matches) for p in (_parts_in(m) if m.is_dir() else [m])]
            yield from _in_order(files, f"no file matches {path}")
        else:
            yield path


def _parts_in(folder: Path) -> list[Path]:
    """Writers hide their own files and their unfinished ones behind _ or a dot."""
    if any((folder / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        raise ClosefitError(
            f'{folder} is a Zarr store. In Python, pass zarr.open("{folder}", mode="r").'
        )
    if (folder / "_delta_log").exists():
        raise ClosefitError(
            f'{folder} is a Delta table. In Python, pass polars.scan_delta("{folder}").'
        )
    found = (
        path for path in folder.rglob("*") if path.suffix.lower() in PARQUET and path.is_file()
    )
    return [
        path
        for path in found
        if not any(name[0] in "_." for name in path.relative_to(folder).parts)
    ]


def _in_order(files: list[Path], none: str) -> list[Part]:
    """With part.2 before part.10."""
    if not files:
        raise ClosefitError(f"{none}. Name the files, or a pattern such as 'data/*.csv'.")
    names = set(map(os.fspath, files))
    return list(
        map(
            Part,
            sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name)),
        )
    )
