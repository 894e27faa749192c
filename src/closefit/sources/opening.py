"""Tells what kind of data the user holds, without importing any library that they do not use."""

import os
from collections.abc import Iterator

import numpy as np

from closefit.errors import ClosefitError
from closefit.sources.arrays import ArraySource, as_numbers, is_on_device
from closefit.sources.files import read
from closefit.sources.source import Source
from closefit.sources.streams import StreamSource
from closefit.types import Data


def open_source(data: Data) -> Source:
    """Any kind of data as a source. Nothing is copied."""
    if isinstance(data, np.ndarray):
        return ArraySource(as_numbers(data))
    if isinstance(data, Source):
        return data
    if is_path(data) or (isinstance(data, list | tuple) and data and all(map(is_path, data))):
        return read(data)
    if hasattr(data, "as_source"):
        return open_source(data.as_source())
    if isinstance(data, Iterator) or hasattr(data, "read_next_batch"):
        return StreamSource(map(open_row_or_rows, data))
    if type(data) is dict:
        raise ClosefitError("a dict is not a table. Pass a data frame made from it.")
    if is_lazy(data):
        from closefit.sources.clusters import DaskSource

        is_series = hasattr(data, "to_frame") and data.ndim == 1
        return DaskSource(data.to_frame() if is_series else data, open_source)
    if is_on_device(data):
        from closefit.sources.devices import DeviceSource

        return DeviceSource(data)
    if "scipy" in libraries_of(data) and hasattr(data, "tocsr"):
        from closefit.sources.sparse import SparseSource

        return SparseSource(data)
    if libraries_of(data) & {"pandas", "polars", "pyarrow"}:
        from closefit.sources.frames import FrameSource

        return FrameSource(data)
    return ArraySource(as_numbers(data))


def open_row_or_rows(data: Data) -> Source:
    """The same, with a flat list or array taken as one row."""
    return open_source([data] if is_one_row(data) else data)


def open_column(values: Data, what: str) -> Source:
    """One number per row, as a source of one column."""
    if not is_lazy(values):
        values = as_numbers(values, what)
    if values.ndim != 1:
        raise ClosefitError(f"{what} need one number per row, but their shape is {values.shape}.")
    return open_source(values if hasattr(values, "to_frame") else values[:, None])


def is_lazy(data: Data) -> bool:
    """Whether the data is a Dask collection."""
    return hasattr(type(data), "__dask_graph__")


def is_path(data: Data) -> bool:
    """Whether the data names a file."""
    return isinstance(data, str | os.PathLike)


def is_one_row(data: Data) -> bool:
    """Whether the data is a flat list or array of numbers."""
    if isinstance(data, list | tuple):
        return bool(data) and np.isscalar(data[0]) and not is_path(data[0])
    return isinstance(data, np.ndarray) and data.ndim == 1


def libraries_of(data: Data) -> set[str]:
    """The packages that the data's class and its bases come from."""
    return {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
