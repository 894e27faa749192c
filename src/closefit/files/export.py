"""One row of output for each row of input, streamed to CSV, Parquet or `.npy`."""

import gzip
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from closefit.errors import ClosefitError, counted
from closefit.runtime.forks import require_polars
from closefit.runtime.threads import in_parallel
from closefit.saving.atomic import replacing
from closefit.sources import Block, RowOutput, Source, match, no_rows
from closefit.sources.block import as_list
from closefit.sources.embeddings import vector_in
from closefit.sources.pairing import require_one_per_row
from closefit.types import Array, FilePath, Floats
from .columnar import write_columnar
from .file_source import FileSource
from .layout.finding import distinct_names
from .npy import write_npy
from .parts import PARQUET
from .paths import check_paths, is_cloud
from .text.writer import write_text

_COLUMNAR = *PARQUET, ".arrow", ".feather"
_ROW_GROUP_VALUES = 2**22

_Part = tuple[dict[str, Array], Floats]
"""Some rows' labels and their numbers."""


def write_rows(
    output: RowOutput, table: Source, path: FilePath, labels_last: bool, dtype: Any = None
) -> str:
    """Writes an output beside the columns that it does not read, and says what was written."""
    require_polars()
    paths, known = [], (*table.schema.labels, *table.columns)
    if isinstance(table, FileSource):
        paths, known = table.paths, table.names
    check_paths(paths, path := os.fspath(path))
    matched, rows, gaps, flagged = match(table, output.columns), 0, 0, 0
    used = set(matched.columns if table.traits.stored is None else known)
    source = matched.carrying(others := [name for name in known if name not in used])

    function, dtype = output.at(matched.schema, dtype)

    def work(block: Block) -> tuple[_Part, int]:
        labels = dict(zip(others, map(_for_polars, block.labels), strict=True))
        return (labels, function(block).astype(dtype, copy=False)), int(block.incomplete().sum())

    def parts() -> Iterator[_Part]:
        nonlocal rows, gaps, flagged
        blocks = (source.compact() if output.compact else source).blocks()
        # Threads would hold back a live stream's answers until more rows came.
        for part, incomplete in (in_parallel if table.traits.repeatable else map)(work, blocks):
            rows, gaps = rows + len(part[1]), gaps + incomplete
            flagged += int(np.nansum(part[1][:, -1])) if output.flag else 0
            yield part
        if not rows:
            raise no_rows()

    is_columnar = path.lower().endswith(_COLUMNAR)
    given = output.names_for(matched.columns) if is_columnar else output.names
    names = [given] if isinstance(given, str) else given
    vector = vector_in(names) if is_columnar else None
    types = dict.fromkeys(output.whole, pl.Int64) | {
        name: pl.Boolean for name in names[-1:] if output.flag
    }
    _write(
        path,
        parts(),
        names,
        partial(_frame, names=names, labels_last=labels_last, vector=vector, types=types),
    )
    remarks = f", {gaps:,} of them from rows with gaps" if gaps else ""
    if others and path.lower().endswith(".npy"):
        remarks += " (.npy has no room for labels)"
    flags = f" {counted(flagged, 'row is', 'rows are')} {output.flag}." * bool(flagged)
    place = "standard output" if path == "-" else path
    return f"Wrote {counted(rows, 'row')} to {place}{remarks}.{flags}"


def _for_polars(cells: Array) -> Array:
    if isinstance(cells, pl.Series) or (isinstance(cells, np.ndarray) and cells.dtype != object):
        return cells
    return pl.Series(as_list(cells), strict=False)


def write_points(
    table: FileSource, coordinates: tuple[str, ...], added: Mapping[str, Array], path: FilePath
) -> str:
    """Writes a cloud with more attributes, each with a value for every point."""
    count, path = len(next(iter(added.values()))), os.fspath(path)
    matched = match(table, coordinates)
    require_one_per_row(matched, count, "planes")
    if is_cloud(path):
        from .clouds import write_cloud

        write_cloud(path, table, matched.columns, added)
        return f"Wrote {counted(count, 'point')} to {path}."

    def with_added(block: Block) -> Floats:
        return np.column_stack(
            [block.floats(), *(values[block.index] for values in added.values())]
        )

    whole = [name for name, values in added.items() if values.dtype.kind in "iu"]
    output = RowOutput(coordinates, with_added, [*coordinates, *added], whole=whole)
    return write_rows(output, table, path, labels_last=True)


def _write(
    path: str, parts: Iterator[_Part], names: Sequence[str], frame: Callable[..., pl.DataFrame]
) -> None:
    """In the format that the name ends in, and otherwise as CSV."""
    *inner, suffix = [suffix.lower() for suffix in Path(path).suffixes[-2:]] or [""]
    frames = starmap(frame, parts)
    with replacing(path) as file:
        if suffix == ".npy":
            write_npy(file, (numbers for _, numbers in parts), len(names))
        elif suffix in PARQUET:
            group = min(_ROW_GROUP_VALUES // len(names) + 1, 2**16) if names else 1
            write_columnar(frames, lambda rows: rows.sink_parquet(file, row_group_size=group))
        elif suffix in (".arrow", ".feather"):
            write_columnar(frames, lambda rows: rows.sink_ipc(file))
        elif suffix == ".gz":
            with gzip.GzipFile("", "wb", 3, file) as packed:
                write_text(packed, frames, "".join(inner))
        else:
            write_text(file, frames, suffix)


def _frame(
    labels: dict[str, Array],
    numbers: Floats,
    names: Sequence[str],
    labels_last: bool,
    vector: str | None,
    types: Mapping[str, Any],
) -> pl.DataFrame:
    if not names:
        raise ClosefitError("no component was kept, so there is nothing to write. Give -k.")
    numbers = numbers.reshape(len(numbers), len(names))
    if vector:
        own, names = [pl.Series(vector, np.ascontiguousarray(numbers))], [vector]
    else:
        frame = pl.from_numpy(numbers, orient="row").fill_nan(None)
        own = [series.alias(name) for series, name in zip(frame, names, strict=True)]
    own = [series.cast(types.get(series.name, series.dtype)) for series in own]
    carried = list(map(pl.Series, distinct_names([*names, *labels])[len(names) :], labels.values()))
    return pl.DataFrame([*own, *carried] if labels_last else [*carried, *own])
