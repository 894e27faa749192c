"""A Polars `LazyFrame` or a pyarrow `Dataset`, read a slice at a time as a file is."""

import re
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from closefit.errors import refusing
from closefit.runtime.forks import require_polars
from closefit.sources import rows_per_block
from closefit.sources.embeddings import vector_in
from closefit.sources.roles import SAMPLE_ROWS
from closefit.sources.source import RowFunction
from closefit.types import Data
from .columnar import ColumnarReader
from .file_source import FileSource
from .options import Options

_UNHURRIED = {"batch_readahead": 1, "fragment_readahead": 1, "use_threads": False}
_SLICES_CHEAPLY = re.compile(r"\s*((Parquet|Ipc) SCAN|DF |PROJECT|ESTIMATED|simple π|$)")


class QuerySource(FileSource):
    """Its results are held in a frame of its own library."""

    is_arrow = False

    def apply(
        self, function: RowFunction, names: Sequence[str] | str, dtype: Any = np.float64
    ) -> Data:
        results = super().apply(function, names, dtype)
        if name := names if isinstance(names, str) else vector_in(names):
            series = pl.Series(name, results)
            held: Any = series if isinstance(names, str) else series.to_frame()
        else:
            held = pl.from_numpy(results, list(names), orient="row")
        return held.to_arrow() if self.is_arrow else held


class DatasetReader(ColumnarReader):
    def __init__(self, dataset: Any, options: Options) -> None:
        self.dataset = dataset
        first = next(filter(len, self._batches(dataset.schema.names, SAMPLE_ROWS)), None)
        head = pl.DataFrame(dataset.schema.empty_table() if first is None else first)
        keys = _keys_in("\n".join(getattr(dataset, "files", [])[:1]), head.columns)
        super().__init__("the dataset", "Arrow", head.lazy(), options, keys=keys)
        self.rows = dataset.count_rows()

    def _batches(self, names: list[str], rows: int) -> Iterator[Any]:
        """A fragment at a time, since a scan of them all would outrun us without bound."""
        dataset, options = self.dataset, {"columns": names, "batch_size": rows, **_UNHURRIED}
        try:
            fragments = dataset.get_fragments()
        except ValueError:  # it is filtered
            yield from dataset.to_batches(**options)
            return
        for fragment in fragments:
            if hasattr(fragment, "row_groups"):
                yield from _by_page(fragment, list(map(dataset.schema.field, names)), rows)
            else:
                yield from fragment.to_batches(schema=dataset.schema, **options)

    def _first_cells(self, position: int) -> pl.DataFrame:
        cells = pl.DataFrame({"cells": []})
        for frame in self._frames([position], 64):
            if len(cells := frame.drop_nulls()):
                break
        return cells.head(SAMPLE_ROWS)

    def _frames(self, positions: list[int], width: int) -> Iterator[pl.DataFrame]:
        names = [self.dataset.schema.names[j] for j in positions]
        for batch in self._batches(names, rows_per_block(width)):
            yield pl.DataFrame(batch.rename_columns(list(map(str, positions))))


def _by_page(fragment: Any, fields: list[Any], rows: int) -> Iterator[Any]:
    """A Parquet fragment's batches. Arrow's own scan would hold several whole row groups."""
    import pyarrow as pa
    from pyarrow import dataset, parquet

    keys = dataset.get_partition_keys(fragment.partition_expression)
    stored = [field.name for field in fields if field.name in fragment.physical_schema.names]
    groups = [group.id for group in fragment.row_groups]
    with parquet.ParquetFile(fragment.open(), buffer_size=2**20, pre_buffer=False) as file:
        for batch in file.iter_batches(rows, groups, stored, use_threads=False):
            columns = [
                batch[field.name].cast(field.type)
                if field.name in stored
                else pa.repeat(keys.get(field.name), len(batch)).cast(field.type)
                for field in fields
            ]
            yield pa.record_batch(columns, [field.name for field in fields])


def open_query(data: Data, options: Options) -> QuerySource:
    require_polars()
    is_lazy = isinstance(data, pl.LazyFrame)
    reader = _lazy_reader(data, options) if is_lazy else DatasetReader(data, options)
    reader.may_have_codes = False  # as in any frame
    source = QuerySource([reader])
    source.is_arrow = not is_lazy
    return source


def _lazy_reader(query: pl.LazyFrame, options: Options) -> ColumnarReader:
    """A query that does more than scan runs once, into a temporary file.

    Each slice would run it again, and need not get the rows in the same order.
    """
    with refusing("the LazyFrame fails: {}", pl.exceptions.PolarsError):
        plan = query.explain()
        keys = _keys_in(plan, query.collect_schema().names())
        if all(map(_SLICES_CHEAPLY.match, plan.splitlines())):
            return ColumnarReader("the LazyFrame", "a scan", query, options, keys=keys)
        spool = tempfile.TemporaryDirectory(prefix="closefit-")
        path = Path(spool.name, "rows.parquet")
        query.sink_parquet(path, compression="uncompressed", statistics=False, row_group_size=2**14)
    reader = ColumnarReader("the LazyFrame", "a query", pl.scan_parquet(path), options, keys=keys)
    weakref.finalize(reader, spool.cleanup)
    return reader


def _keys_in(paths: str, names: Sequence[str]) -> list[str]:
    """The columns that are partition keys in some paths."""
    return [
        name
        for name in re.findall(r"[/\\\[]([^/\\=\[\n]+)=[^/\\\n]*(?=[/\\])", paths)
        if name in names
    ]
