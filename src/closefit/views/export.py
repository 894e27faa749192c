"""One row of output for each row of input, streamed to CSV, Parquet or `.npy`."""

import gzip
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from closefit.errors import ClosefitError
from closefit.saving.atomic import replacing
from closefit.sources.files.grid.layout import distinct_names
from closefit.types import Floats

Part = tuple[pl.DataFrame | None, Floats]
"""Some rows' labels and their numbers."""

_NOT_WRITTEN = {".xlsx", ".xls", ".ods", ".json", ".npz", ".html", ".zip", ".las", ".laz", ".ply"}
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"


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
            _write_npy(file, (numbers for _, numbers in parts), len(names))
        elif suffix in (".parquet", ".pq"):
            _write_columnar(frames, lambda rows: rows.sink_parquet(file, row_group_size=2**16))
        elif suffix in (".arrow", ".feather"):
            _write_columnar(frames, lambda rows: rows.sink_ipc(file))
        elif suffix == ".gz":
            with gzip.GzipFile("", "wb", 3, file) as packed:
                _write_text(packed, frames, "".join(inner))
        else:
            _write_text(file, frames, suffix)


def _write_text(
    file: BinaryIO | gzip.GzipFile, frames: Iterator[pl.DataFrame], suffix: str
) -> None:
    separator = {".tsv": "\t", ".xyz": " "}.get(suffix, ",")
    for i, frame in enumerate(frames):
        file.write(_csv(frame, separator, header=i == 0 and suffix != ".xyz"))
        file.flush()  # a pipe's reader may be waiting


def _frame(
    labels: pl.DataFrame | None, numbers: Floats, names: Sequence[str], labels_last: bool
) -> pl.DataFrame:
    if not names:
        raise ClosefitError("no component was kept, so there is nothing to write. Give -k.")
    frame = pl.from_numpy(numbers.reshape(len(numbers), len(names)), list(names), orient="row")
    frame = frame.fill_nan(None)
    if labels is None:
        return frame
    renamed = distinct_names([*names, *labels.columns])[len(names) :]
    labels = labels.rename(dict(zip(labels.columns, renamed, strict=True)))
    return frame.hstack(labels) if labels_last else labels.hstack(frame)


def _csv(frame: pl.DataFrame, separator: str, header: bool) -> bytes:
    nested = [
        name
        for name, dtype in frame.schema.items()
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration)
    ]
    frame = frame.with_columns(pl.Series(n, list(map(str, frame[n].to_list()))) for n in nested)
    texts = pl.selectors.string() | pl.selectors.categorical() | pl.selectors.enum()
    frame = frame.with_columns(_inert(texts.cast(pl.String)).name.keep())
    # One empty cell would make an empty line, which readers skip.
    gap = "NA" if frame.width == 1 or separator == " " else ""
    text = frame.write_csv(include_header=False, separator=separator, null_value=gap)
    if header:
        names = pl.DataFrame({"name": frame.columns}).select(_inert(pl.col("name"))).transpose()
        text = names.write_csv(include_header=False, separator=separator) + text
    return text.encode()


def _inert(text: pl.Expr) -> pl.Expr:
    """Text with an apostrophe before whatever a spreadsheet would run as a formula."""
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)


def _write_columnar(frames: Iterator[pl.DataFrame], sink: Callable[[pl.LazyFrame], None]) -> None:
    """Polars cannot append to such a file, but it can stream many small ones into it."""
    with tempfile.TemporaryDirectory(prefix="closefit-") as folder:
        paths = []
        for i, frame in enumerate(frames):
            paths.append(Path(folder, f"{i}.arrow"))
            frame.write_ipc(paths[-1])
        try:
            sink(pl.scan_ipc(paths, glob=False))
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from None


def _write_npy(file: BinaryIO, parts: Iterator[Floats], width: int) -> None:
    """NumPy pads its header so that the number of rows can be put in afterwards."""

    def write_header(rows: int) -> None:
        header = {"descr": "<f8", "fortran_order": False, "shape": (rows, width)}
        np.lib.format.write_array_header_1_0(file, header)

    rows = 0
    write_header(rows)
    for numbers in parts:
        file.write(np.ascontiguousarray(numbers, "<f8").data)
        rows += len(numbers)
    file.seek(0)
    write_header(rows)
