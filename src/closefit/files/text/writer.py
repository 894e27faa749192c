"""Rows as delimited text, in which users' text stays text in a spreadsheet."""

import gzip
from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"


def write_text(file: BinaryIO | gzip.GzipFile, frames: Iterator[pl.DataFrame], suffix: str) -> None:
    """Writes the frames with the separator that a file name's suffix stands for."""
    separator = {".tsv": "\t", ".xyz": " "}.get(suffix, ",")
    for i, frame in enumerate(frames):
        file.write(_csv(frame, separator, header=i == 0 and suffix != ".xyz"))
        file.flush()  # a pipe's reader may be waiting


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
