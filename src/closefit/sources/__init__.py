"""Turns whatever the user holds into a `Source`."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from closefit.errors import ClosefitError
from closefit.sources.arrays import ArraySource, as_numbers, is_on_device
from closefit.sources.block import Block
from closefit.sources.columns import choose, match, names_in
from closefit.sources.files import read
from closefit.sources.pairing import check_same_order, weighted_by_last, with_weights
from closefit.sources.source import Derived, RowFunction, Source
from closefit.sources.streams import StreamSource
from closefit.types import Columns, Data

__all__ = [
    "Block",
    "Derived",
    "Source",
    "apply_to_rows",
    "as_table",
    "is_lazy",
    "open_rows",
    "open_source",
]


def open_source(data: Data) -> Source:
    """Any kind of data as a source. Nothing is copied."""
    if isinstance(data, np.ndarray):
        return ArraySource(as_numbers(data))
    if isinstance(data, Source):
        return data
    if _is_path(data) or (isinstance(data, list | tuple) and data and all(map(_is_path, data))):
        return read(data)
    if hasattr(data, "as_source"):
        return open_source(data.as_source())
    if isinstance(data, Iterator) or hasattr(data, "read_next_batch"):
        return StreamSource(iter(data), _open_piece)
    if type(data) is dict:
        raise ClosefitError("a dict is not a table. Pass a data frame made from it.")
    if is_lazy(data):
        from closefit.sources.clusters import DaskSource

        return DaskSource(data.to_frame() if hasattr(data, "to_frame") and data.ndim == 1 else data)
    if is_on_device(data):
        from closefit.sources.devices import DeviceSource

        return DeviceSource(data)
    if "scipy" in _libraries(data) and hasattr(data, "tocsr"):
        from closefit.sources.sparse import SparseSource

        return SparseSource(data)
    if _libraries(data) & {"pandas", "polars", "pyarrow"}:
        from closefit.sources.frames import FrameSource

        return FrameSource(data)
    return ArraySource(as_numbers(data))


def open_rows(
    data: Data, columns: Columns = None, exclude: Columns = None, weights: Data = None
) -> Source:
    """The rows to fit: the chosen columns, weighted by an array or by the column so named."""
    source = open_source(data)
    if isinstance(weights, str):
        kept = choose(source, columns, [*names_in(source, exclude), weights]).columns
        return weighted_by_last(choose(source, [*kept, weights]))
    if weights is not None:
        check_same_order(source, weights)
    source = choose(source, columns, exclude)
    return source if weights is None else with_weights(source, weights)


def apply_to_rows(
    data: Data,
    columns: Sequence[str],
    function: RowFunction,
    names: Sequence[str] | str,
    *,
    compact: bool = False,
) -> Data:
    """A model's function of each row, held as `data` is. One flat row gives one result.

    With `compact`, the function also takes sparse blocks.
    """
    if "pandas" in _libraries(data) and data.ndim == 1 and set(columns) <= set(data.index):
        data = data[list(columns)].tolist()  # a row of a frame
    if _is_one_row(data):
        return apply_to_rows([data], columns, function, names)[0]
    source = match(open_source(data), columns)
    return (source.compact() if compact else source).apply(function, names)


def as_table(data: Data) -> Data:
    """The data, with one flat row made a table of one row."""
    return [data] if _is_one_row(data) else data


def is_lazy(data: Data) -> bool:
    """Whether the data is a Dask collection."""
    return hasattr(type(data), "__dask_graph__")


def _libraries(data: Data) -> set[str]:
    """Where the data's class comes from, told without importing any candidate."""
    return {kind.__module__.partition(".")[0] for kind in type(data).__mro__}


def _is_path(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_one_row(data: Data) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and np.isscalar(data[0]) and not _is_path(data[0])
    return isinstance(data, np.ndarray) and data.ndim == 1


def _open_piece(piece: Data) -> Source:
    return open_source(as_table(piece))
