"""Parquet and Arrow files, which say themselves what their columns hold."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from closefit.errors import ClosefitError, listing, refusing
from closefit.sources import Block, choose, default_names, rows_per_block
from closefit.sources.embeddings import SAMPLE_ROWS
from closefit.sources.frames import FrameSource
from .layout.cells import Syntax
from .layout.finding import distinct_names
from .options import Options
from .reader import Reader, counts_up, progress

_PANDAS_INDEX = "__index_level_"
_PAGE_ROWS = 2**17
"""A slice decodes whole pages of about this many rows, however few it wants of them."""
_SLICE_VALUES = 2**23
_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException
_damage = partial(refusing, "the file is damaged or cut short ({}).", *_FAULTS)


def open_columnar(name: str, path: Path, head: bytes, options: Options) -> Reader:
    with _damage():
        if head.startswith(b"PAR1"):
            return ColumnarReader(name, "Parquet", pl.scan_parquet(path, glob=False), options)
        if head.startswith(b"ARROW"):
            return ColumnarReader(name, "Arrow", pl.scan_ipc(path, glob=False), options)
        return ColumnarReader(name, "an Arrow stream", pl.read_ipc_stream(path).lazy(), options)


class ColumnarReader(Reader):
    rows: int

    def __init__(self, name: str, kind: str, scan: pl.LazyFrame, options: Options) -> None:
        self.name, self.kind = name, kind
        self.scan = _transposed(scan.collect()) if options.transpose else scan
        self.rows = self.scan.select(pl.len()).collect().item()
        self.head = self.scan.head(SAMPLE_ROWS if self._may_hold_vectors() else 0).collect()
        self.options = options.among(self.head.columns)
        source = FrameSource(self.head, self.options.labels)
        self.places, self.names = source.places, tuple(source.places)
        self.columns = tuple(name for name in source.columns if not name.startswith(_PANDAS_INDEX))
        if texts := set(self.options.numeric) & set(source.schema.labels):
            raise ClosefitError(f"{listing(sorted(texts))} is not stored as numbers. Convert it.")
        self.counters = tuple(
            series.name
            for series in self.head.select(pl.selectors.integer())
            if counts_up(series.to_list())
        )
        self.epsilon = dict(zip(source.columns, source.schema.epsilon, strict=True))

    def _may_hold_vectors(self) -> bool:
        return any(dtype.is_nested() for dtype in self.scan.collect_schema().dtypes())

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        needed = sorted({self.places[name].position for name in columns + labels})
        numbers = choose(FrameSource(self.head[:, needed], self.options.labels), columns)
        assert isinstance(numbers, FrameSource)
        syntax, done = Syntax(marks=self.options.na), 0

        def block_of(frame: pl.DataFrame) -> Block:
            block = numbers.like(frame).gather()
            carried = tuple(self._cells(frame, name) for name in labels)
            return replace(block, values=syntax.with_gaps(block.values), labels=carried)

        # No frame is kept here, or its whole slice would stay while the next is read.
        for block in map(block_of, self._frames(needed, len(columns + labels))):
            done += len(block)
            progress.get()(self.name, done / self.rows)
            yield block

    def _cells(self, frame: pl.DataFrame, name: str) -> pl.Series:
        position, entry, _ = self.places[name]
        cells = frame[self.head.columns[position]]
        if entry is None:
            return cells
        return cells.cast(pl.List(pl.Float64)).list.get(entry, null_on_oob=True)

    def _frames(self, positions: list[int], width: int) -> Iterator[pl.DataFrame]:
        # Slices, because a streaming query reads ahead without bound when we are the slower.
        scan, step = self.scan.select(pl.nth(positions)), rows_per_block(width)
        stride = max(2 * step, min(_PAGE_ROWS, _SLICE_VALUES // width))
        for start in range(0, self.rows, stride):
            with _damage():
                yield from scan.slice(start, stride).collect().iter_slices(step)

    def account(self) -> list[str]:
        return [self.kind, *self.options.account()]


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
