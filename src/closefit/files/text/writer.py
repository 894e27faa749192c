"""Rows as delimited text, in which users' text stays text in a spreadsheet."""

import gzip
import json
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, BinaryIO

import polars as pl

from closefit.errors import printable

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"
_PERIODS = {"Y": "Y", "A": "Y", "Q": "Q", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


def write_text(file: BinaryIO | gzip.GzipFile, frames: Iterator[pl.DataFrame], suffix: str) -> None:
    """Writes the frames with the separator that a file name's suffix stands for."""
    separator = {".tsv": "\t", ".xyz": " "}.get(suffix, ",")
    for i, frame in enumerate(frames):
        text = _csv(frame, separator, header=i == 0 and suffix != ".xyz")
        if file.isatty():  # which would obey the escape sequences in a label
            text = re.sub(r"[^\t\n]+", lambda run: printable(run[0]), text)
        file.write(text.encode())
        file.flush()  # a pipe's reader may be waiting


def _csv(frame: pl.DataFrame, separator: str, header: bool) -> str:
    # Polars takes a name such as ^a$ for a pattern, so the columns go by number until the end.
    names = pl.DataFrame({"name": frame.columns}).select(_inert(pl.col("name"))).transpose()
    frame = pl.DataFrame([_writable(series.alias(str(j))) for j, series in enumerate(frame)])
    texts = pl.selectors.string() | pl.selectors.categorical() | pl.selectors.enum()
    frame = frame.with_columns(_inert(texts.cast(pl.String)).name.keep())
    # One empty cell would make an empty line, which readers skip.
    gap = "NA" if frame.width == 1 or separator == " " else ""
    text = frame.write_csv(include_header=False, separator=separator, null_value=gap)
    if header:
        text = names.write_csv(include_header=False, separator=separator) + text
    return text


def _writable(series: pl.Series) -> pl.Series:
    """As text, the kinds of label that Polars does not write to CSV."""
    dtype: Any = series.dtype
    if hasattr(dtype, "ext_name"):
        series = series.ext.storage()
        if dtype.ext_name() == "pandas.period":  # counted from 1970
            unit = _PERIODS.get(json.loads(dtype.ext_metadata())["freq"].partition("-")[0])
            return series if unit is None else _periods(series, unit)
        return _writable(series)
    if zone := re.fullmatch(r"([-+])(\d\d):(\d\d)", getattr(dtype, "time_zone", None) or ""):
        offset = timedelta(hours=int(zone[1] + zone[2]), minutes=int(zone[1] + zone[3]))
        local = series.to_physical().cast(pl.Datetime(dtype.time_unit)) + offset
        return local.dt.to_string("%FT%T%.f") + zone[0]
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
        return pl.Series(series.name, list(map(str, series.to_list())))
    return series


def _periods(ordinals: pl.Series, unit: str) -> pl.Series:
    if unit == "Q":
        return (1970 + ordinals // 4).cast(pl.String) + "Q" + (ordinals % 4 + 1).cast(pl.String)
    texts = ordinals.fill_null(0).to_numpy().astype(f"datetime64[{unit}]").astype(str)
    return pl.Series(ordinals.name, texts).set(ordinals.is_null(), None)


def _inert(text: pl.Expr) -> pl.Expr:
    """Text with an apostrophe before whatever a spreadsheet would run as a formula."""
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)
