"""Parquet, Arrow and `.npy` files, which say themselves what their columns hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from closefit.errors import ClosefitError
from closefit.sources.arrays import ArraySource, as_numbers
from closefit.sources.block import Block, rows_per_block
from closefit.sources.files.grid.cells import Syntax
from closefit.sources.files.grid.layout import distinct_names
from closefit.sources.files.options import Options
from closefit.sources.files.reader import Reader, progress
from closefit.sources.source import default_names, even_slices
from closefit.types import Array


def open_binary(name: str, path: Path, magic: bytes, options: Options) -> Reader:
    """The reader for the format that `magic` shows."""
    if magic.startswith(b"\x93"):
        return NpyReader(name, path, options)
    import polars as pl

    with _damage():
        if magic.startswith(b"PAR1"):
            return FrameReader(name, "Parquet", pl.scan_parquet(path, glob=False), options)
        if magic.startswith(b"ARROW"):
            return FrameReader(name, "Arrow", pl.scan_ipc(path, glob=False), options)
        return FrameReader(name, "an Arrow stream", pl.read_ipc_stream(path).lazy(), options)


@contextmanager
def _damage() -> Iterator[None]:
    import polars as pl

    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise ClosefitError(f"the file is damaged or cut short ({reason}).") from None


def _with_gaps(block: Block, options: Options) -> Block:
    """The block with NaN for the numbers that the user named as gaps."""
    marks = Syntax(marks=options.na).gap_numbers
    if not marks:
        return block
    stored = np.array(marks).astype(block.values.dtype if block.values.dtype.kind == "f" else float)
    return replace(block, values=np.where(np.isin(block.values, stored), np.nan, block.values))


class NpyReader(Reader):
    """An array on disk. Each block maps the file anew, so its pages are let go after use."""

    named = False
    rows: int

    def __init__(self, name: str, path: Path, options: Options) -> None:
        self.name, self.path, self.options = name, path, options
        source = ArraySource(self._array())
        self.names, self.rows = source.columns, source.rows
        self.grain = dict(zip(source.columns, source.grain, strict=True))
        self.check_named(options.labels)
        self.columns = tuple(name for name in self.names if name not in options.labels)

    def _array(self) -> Array:
        try:
            array = as_numbers(np.load(self.path, mmap_mode="r"), "the array")
        except (ValueError, EOFError) as error:
            raise ClosefitError(f"not a whole array of numbers ({error}).") from None
        array = array[:, None] if array.ndim == 1 else array
        return array.T if self.options.transpose else array

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        position = {name: j for j, name in enumerate(self.names)}
        for rows in even_slices(self.rows, rows_per_block(len(self.names))):
            values = self._array()[rows]
            block = Block.of(values, self.names, range(len(values)))
            if columns != self.names:
                block = block.select([position[name] for name in columns])
            if labels:
                import polars as pl

                block = replace(
                    block, labels=pl.DataFrame({n: values[:, position[n]] for n in labels})
                )
            progress.get()(self.name, rows.stop / self.rows)
            yield _with_gaps(block, self.options)

    def account(self) -> list[str]:
        return ["a NumPy array", *(["transposed"] if self.options.transpose else [])]


class FrameReader(Reader):
    """A file that Polars scans."""

    rows: int

    def __init__(self, name: str, kind: str, scan: Any, options: Options) -> None:
        import polars as pl

        from closefit.sources.frames import FrameSource

        self.name, self.kind, self.options = name, kind, options
        self.scan = _transposed(scan.collect()) if options.transpose else scan
        self.rows = self.scan.select(pl.len()).collect().item()
        empty = FrameSource(self.scan.clear().collect())
        self.names = empty.names
        self.check_named(options.labels)
        # pandas saves its index as a column with a name of this form.
        self.columns = tuple(
            n
            for n in empty.columns
            if n not in options.labels and not n.startswith("__index_level_")
        )
        self.grain = dict(zip(empty.columns, empty.grain, strict=True))

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        from closefit.sources.frames import FrameSource

        position = {name: j for j, name in enumerate(self.names)}
        wanted = sorted({position[name] for name in columns + labels})
        step, done = rows_per_block(len(wanted)), 0
        for frame in self._frames(wanted, step):
            block = FrameSource(frame[:, list(columns)]).gather()
            done += len(block)
            progress.get()(self.name, done / self.rows)
            carried = frame[:, list(labels)] if labels else None
            yield _with_gaps(replace(block, labels=carried), self.options)

    def _frames(self, positions: list[int], step: int) -> Iterator[Any]:
        import polars as pl

        # Slices, because a streaming query reads ahead without bound when we are the slower.
        scan, stride = self.scan.select(pl.nth(positions)), 2 * step
        for start in range(0, self.rows, stride):
            with _damage():
                frame = scan.slice(start, stride).collect()
            yield from frame.iter_slices(step)

    def account(self) -> list[str]:
        return [self.kind, *(["transposed"] if self.options.transpose else [])]


def _transposed(frame: Any) -> Any:
    """A frame's numbers turned over, named by its first text column."""
    import polars as pl

    numbers, texts = frame.select(pl.selectors.numeric()), frame.select(pl.selectors.string())
    names = texts[:, 0].fill_null("").to_list() if texts.width else default_names(frame.height)
    sample, *names = distinct_names(["sample", *names])
    turned = pl.from_numpy(numbers.cast(pl.Float64).to_numpy().T, schema=names, orient="row")
    return turned.insert_column(0, pl.Series(sample, numbers.columns)).lazy()
