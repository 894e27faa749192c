"""`read`, and the `Table` that it gives."""

import inspect
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from closefit.errors import printable
from closefit.sources.block import as_list
from closefit.types import FilePath, Floats
from .file_source import FileSource
from .opening import open_files
from .options import Options


class Table:
    """The rows of one or several files. They stay on disk and are read when they are needed.

    Attributes:
        columns: The names of the numeric columns.
        labels: The names of the columns of text or dates.
        repeatable: False for a pipe that is read once.
    """

    def __init__(self, source: FileSource) -> None:
        self._source, self.repeatable = source, source.repeatable
        self.columns, self.labels = source.columns, source.schema.labels

    @property
    def description(self) -> str:
        """How the files were read, and what was left out, in one line."""
        return self._source.description

    def to_numpy(self) -> Floats:
        """(n, m) The numeric columns, with NaN for a gap."""
        empty = np.empty((0, len(self.columns)))
        return np.concatenate([empty, *(block.floats() for block in self._source.blocks())])

    def label(self, name: str) -> list[object]:
        """(n,) The cells of one column, as the file has them."""
        blocks = self._source.carrying([name]).blocks()
        return [cell for block in blocks for cell in as_list(block.labels[0])]

    def __repr__(self) -> str:
        return f"Table: {printable(self.description)}"


def read(
    path: FilePath | Sequence[FilePath], *, once: bool = False, client: Any = None, **options: Any
) -> Table:
    """Opens text, a workbook, Parquet, Arrow, `.npy`, a sparse matrix or a point cloud.

    Args:
        path: A file, several with the same columns, or "-" for standard input.
        once: Read a pipe as it flows, and keep no copy for a second pass.
        client: A Dask client, whose workers are to read the files.
        **options: Any of the `Options`, such as `header=False` where there is none.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    if client is None:
        return Table(open_files(paths, Options(**options), once=once))
    from .cluster import ClusterSource

    return Table(ClusterSource(paths, Options(**options), client))


# So that `help` and completion show the options by name.
*_own, _ = inspect.signature(read).parameters.values()
_parameters = [*_own, *inspect.signature(Options).parameters.values()]
vars(read)["__signature__"] = inspect.Signature(_parameters, return_annotation=Table)
