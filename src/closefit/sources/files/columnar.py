"""Parquet and Arrow files, which say themselves what their columns hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from closefit.errors import ClosefitError, check_columns
from closefit.sources.block import Block, rows_per_block
from closefit.sources.files.grid.cells import Syntax
from closefit.sources.files.grid.layout import distinct_names
from closefit.sources.files.options import Options
from closefit.sources.files.reader import Reader, progress
from closefit.sources.frames import FrameSource
from closefit.sources.source import default_names

_PANDAS_INDEX = "__index_level_"


def open_columnar(name: str, path: Path, head: bytes, options: Options) -> Reader:
    """The reader for the format that the file's first bytes show."""
    with _damage():
        if head.startswith(b"PAR1"):
            return ColumnarReader(name, "Parquet", pl.scan_parquet(path, glob=False), options)
        if head.startswith(b"ARROW"):
            return ColumnarReader(name, "Arrow", pl.scan_ipc(path, glob=False), options)
        return ColumnarReader(name, "an Arrow stream", pl.read_ipc_stream(path).lazy(), options)


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise ClosefitError(f"the file is damaged or cut short ({reason}).") from None


class ColumnarReader(Reader):
    """A file that Polars scans."""

    rows: int

    def __init__(self, name: str, kind: str, scan: pl.LazyFrame, options: Options) -> None:
        self.name, self.kind, self.options = name, kind, options
        self.scan = _transposed(scan.collect()) if options.transpose else scan
        self.rows = self.scan.select(pl.len()).collect().item()
        empty = FrameSource(self.scan.clear().collect())
        self.names = empty.names
        check_columns(options.labels, self.names)
        self.columns = tuple(
            n for n in empty.columns if n not in options.labels and not n.startswith(_PANDAS_INDEX)
        )
        self.grain = dict(zip(empty.columns, empty.grain, strict=True))

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        position = {name: j for j, name in enumerate(self.names)}
        syntax, done = Syntax(marks=self.options.na), 0
        for frame in self._frames(sorted({position[name] for name in columns + labels})):
            block = FrameSource(frame[:, list(columns)]).gather()
            done += len(block)
            progress.get()(self.name, done / self.rows)
            carried = frame[:, list(labels)] if labels else None
            yield replace(block, values=syntax.with_gaps(block.values), labels=carried)

    def _frames(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        # Slices, because a streaming query reads ahead without bound when we are the slower.
        scan, step = self.scan.select(pl.nth(positions)), rows_per_block(len(positions))
        for start in range(0, self.rows, 2 * step):
            with _damage():
                frame = scan.slice(start, 2 * step).collect()
            yield from frame.iter_slices(step)

    def account(self) -> list[str]:
        return [self.kind, *self.options.account()]


def _transposed(frame: pl.DataFrame) -> pl.LazyFrame:
    """A frame's numbers turned over, named by its first text column."""
    numbers, texts = frame.select(pl.selectors.numeric()), frame.select(pl.selectors.string())
    given = texts[:, 0].fill_null("").to_list() if texts.width else default_names(frame.height)
    sample, *names = distinct_names(["sample", *given])
    turned = pl.from_numpy(numbers.cast(pl.Float64).to_numpy().T, schema=names, orient="row")
    return turned.insert_column(0, pl.Series(sample, numbers.columns)).lazy()
