"""Parquet and Arrow files, which say themselves what their columns hold."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from closefit.errors import ClosefitError, listing, refusing
from closefit.runtime.forks import require_polars
from closefit.sources import Block, choose, default_names, rows_per_block
from closefit.sources.frames import FrameSource, Hints, Place
from closefit.sources.roles import SAMPLE_ROWS
from .layout.finding import distinct_names
from .options import Options
from .parts import Part
from .reader import Reader, progress

# Arrow allows an offset such as +05:30 for a time zone, at which Polars would panic.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

_PAGE_ROWS = 2**17
"""A slice decodes whole pages of about this many rows, however few it wants of them."""
_SLICE_VALUES = 2**23
_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException
_damage = partial(refusing, "the file is damaged or cut short ({}).", *_FAULTS)


def open_columnar(name: str, path: Path, head: bytes, options: Options) -> Reader:
    require_polars()
    keys = name.keys if isinstance(name, Part) else {}
    with _damage():
        if head.startswith(b"PAR1"):
            pandas = json.loads(pl.read_parquet_metadata(path).get("pandas", "{}"))
            scan, indexes = (
                pl.scan_parquet(path, glob=False, hive_partitioning=False),
                pandas.get("index_columns", ()),
            )
            absent = {key: value for key, value in keys.items() if key not in scan.collect_schema()}
            scan = scan.with_columns(
                pl.lit(value, pl.String).alias(key) for key, value in absent.items()
            )
            return ColumnarReader(name, "Parquet", scan, options, indexes, list(keys))
        if head.startswith(b"ARROW"):
            return ColumnarReader(name, "Arrow", pl.scan_ipc(path, glob=False), options)
        return ColumnarReader(name, "an Arrow stream", pl.read_ipc_stream(path).lazy(), options)


class ColumnarReader(Reader):
    rows: int

    may_have_codes = True

    def __init__(
        self,
        name: str,
        kind: str,
        scan: pl.LazyFrame,
        options: Options,
        indexes: Sequence[object] = (),
        keys: Sequence[str] = (),
    ) -> None:
        self.name, self.kind = name, kind
        self.scan = _transposed(scan.collect()) if options.transpose else scan
        self.rows = self.scan.select(pl.len()).collect().item()
        head = self.scan.head(SAMPLE_ROWS).collect()
        head = head[list(range(len(head)))]  # a copy, or each file would keep a row group
        self.options = own = options.among(head.columns)
        labels = (*own.labels, *(key for key in keys if key not in own.numeric))
        hints = Hints(labels, own.numeric, own.syntax(), indexes, self._first_cells)
        self.source = source = FrameSource(head, hints)
        self.names, self.columns, self.guessed = (
            tuple(source.places),
            source.columns,
            source.schema.guessed,
        )
        if texts := set(own.numeric) & set(source.schema.labels):
            raise ClosefitError(f"{listing(sorted(texts))} is not stored as numbers. Convert it.")
        self.epsilon = dict(zip(source.columns, source.schema.epsilon, strict=True))

    def _first_cells(self, position: int) -> pl.DataFrame:
        return (
            self.scan.select(pl.nth(position).alias("cells"))
            .drop_nulls()
            .head(SAMPLE_ROWS)
            .collect()
        )

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        require_polars()
        places, numbers, done = self.source.places, choose(self.source, columns), 0
        needed = sorted({places[name].position for name in columns + labels})
        assert isinstance(numbers, FrameSource)

        def block_of(frame: pl.DataFrame) -> Block:
            carried = tuple(_cells(frame, places[name]) for name in labels)
            return replace(numbers.like(frame, needed, done).gather(), labels=carried)

        # No frame is kept here, or its whole slice would stay while the next is read.
        for block in map(block_of, self._frames(needed, len(columns + labels))):
            done += len(block)
            progress.get()(self.name, done / max(self.rows, 1))
            yield block

    def _frames(self, positions: list[int], width: int) -> Iterator[pl.DataFrame]:
        # Slices, because a streaming query reads ahead without bound when we are the slower.
        scan, step = (
            self.scan.select(pl.nth(j).alias(str(j)) for j in positions),
            rows_per_block(width),
        )
        stride = max(2 * step, min(_PAGE_ROWS, _SLICE_VALUES // width))
        for start in range(0, self.rows, stride):
            with _damage():
                yield from scan.slice(start, stride).collect().iter_slices(step)

    def account(self) -> list[str]:
        return [self.kind, *self.options.account()]


def _cells(frame: pl.DataFrame, place: Place) -> pl.Series:
    cells = frame[str(place.position)]
    if place.entry is None:
        return cells
    return cells.cast(pl.List(pl.Float64)).list.get(place.entry, null_on_oob=True)


def _transposed(frame: pl.DataFrame) -> pl.LazyFrame:
    """A frame's numbers turned over, named by its first text column."""
    numbers, texts = frame.select(pl.selectors.numeric()), frame.select(pl.selectors.string())
    given = texts[:, 0].fill_null("").to_list() if texts.width else default_names(frame.height)
    sample, *names = distinct_names(["sample", *given])
    turned = pl.from_numpy(numbers.cast(pl.Float64).to_numpy().T, schema=names, orient="row")
    return turned.insert_column(0, pl.Series(sample, numbers.columns)).lazy()


def write_columnar(frames: Iterator[pl.DataFrame], sink: Callable[[pl.LazyFrame], None]) -> None:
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
