"""One row of output for each row of input, streamed to CSV, Parquet or `.npy`."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from closefit.errors import ClosefitError
from closefit.files.columnar import write_columnar
from closefit.files.layout.finding import distinct_names
from closefit.files.npy import write_npy
from closefit.files.text.writer import write_text
from closefit.saving.atomic import replacing
from closefit.types import Array, Floats

Part = tuple[dict[str, Array], Floats]
"""Some rows' labels and their numbers."""

_NOT_WRITTEN = {".xlsx", ".xls", ".ods", ".json", ".npz", ".html", ".zip", ".las", ".laz", ".ply"}


def check_format(path: str) -> None:
    """Refuses a name that promises a format which is not written."""
    if Path(path).suffix.lower() in _NOT_WRITTEN:
        raise ClosefitError(
            f"cannot write rows to {path}. Name a .csv, .tsv, .parquet, .arrow or .npy file."
        )


def export(
    path: str, parts: Iterator[Part], names: Sequence[str], labels_last: bool = False
) -> None:
    """Writes the parts in the format that the name ends in, and otherwise as CSV."""
    *inner, suffix = [suffix.lower() for suffix in Path(path).suffixes[-2:]] or [""]
    frames = (_frame(labels, numbers, names, labels_last) for labels, numbers in parts)
    with replacing(path) as file:
        if suffix == ".npy":
            write_npy(file, (numbers for _, numbers in parts), len(names))
        elif suffix in (".parquet", ".pq"):
            write_columnar(frames, lambda rows: rows.sink_parquet(file, row_group_size=2**16))
        elif suffix in (".arrow", ".feather"):
            write_columnar(frames, lambda rows: rows.sink_ipc(file))
        elif suffix == ".gz":
            with gzip.GzipFile("", "wb", 3, file) as packed:
                write_text(packed, frames, "".join(inner))
        else:
            write_text(file, frames, suffix)


def _frame(
    labels: dict[str, Array], numbers: Floats, names: Sequence[str], labels_last: bool
) -> pl.DataFrame:
    if not names:
        raise ClosefitError("no component was kept, so there is nothing to write. Give -k.")
    frame = pl.from_numpy(numbers.reshape(len(numbers), len(names)), list(names), orient="row")
    frame = frame.fill_nan(None)
    renamed = distinct_names([*names, *labels])[len(names) :]
    carried = list(map(pl.Series, renamed, labels.values()))
    return pl.DataFrame([*frame, *carried] if labels_last else [*carried, *frame])
