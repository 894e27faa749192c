"""`read`, and the `Table` that it gives."""

import inspect
import os
from typing import Any

import numpy as np

from closefit.errors import printable
from closefit.sources import Source, choose
from closefit.sources.block import as_list
from closefit.sources.columns import measurements
from closefit.types import Data, Floats
from .opening import open_files
from .options import Options
from .parts import expanded


class Table:
    """The rows of one or several files. They stay on disk and are read when they are needed.

    Attributes:
        columns: The names of the measurements.
        labels: The names of the columns of text, dates, ids or codes.
        repeatable: False for a pipe that is read once.

    Raises:
        ClosefitError: On reading a cell that is no number, or a file that has changed since it was
            opened.

    Examples:
        >>> table = cf.read("examples/penguins.csv")
        >>> table.to_numpy().shape, table.label("species")[0]
        ((344, 4), 'Adelie')
    """

    def __init__(self, source: Source) -> None:
        schema, self._source = source.schema, source
        self.repeatable = getattr(source, "repeatable", True)
        self.columns = tuple(measurements(schema, schema.columns))
        self.labels = tuple(name for name in schema.row_labels if name not in self.columns)

    @property
    def description(self) -> str:
        """How the files were read, and what was left out, in one line."""
        return getattr(self._source, "description", "a frame")

    def to_numpy(self) -> Floats:
        """(n, m) The measurements, with NaN for a gap."""
        empty = np.empty((0, len(self.columns)))
        blocks = choose(self._source).blocks() if self.columns else ()
        return np.concatenate(
            [empty, *(block.minus(np.zeros(len(self.columns))) for block in blocks)]
        )

    def label(self, name: str) -> list[object]:
        """(n,) The cells of one column, as the file has them."""
        blocks = choose(self._source, self.columns).carrying([name]).blocks()
        return [cell for block in blocks for cell in as_list(block.labels[0])]

    def __repr__(self) -> str:
        return f"Table: {printable(self.description)}"


def is_query(data: Data) -> bool:
    """Whether it is a Polars `LazyFrame` or a pyarrow `Dataset`."""
    return hasattr(type(data), "sink_parquet") or hasattr(type(data), "scanner")


def read(path: Data, *, once: bool = False, client: Any = None, **options: Any) -> Table:
    """Opens text, a workbook, Parquet, Arrow, `.npy`, a sparse matrix or a point cloud.

    Args:
        path: A file, several with the same columns, a pattern, a folder of Parquet parts, or "-"
            for standard input. Or a frame, to which the options on columns and cells then apply.
        once: Read a pipe as it flows, and keep no copy for a second pass.
        client: A Dask client, whose workers are to read the files.
        **options: Any of the `Options`, such as `header=False` where there is none.

    Returns:
        A table that every fit takes, and that reads its rows when they are needed.

    Raises:
        ClosefitError: If a file cannot be read, or can be read in two ways.

    Examples:
        >>> cf.read("examples/penguins.csv").labels
        ('species', 'island', 'sex')
    """
    if is_query(path):
        from .queries import open_query

        return Table(open_query(path, Options(**options)))
    if hasattr(path, "columns"):
        from closefit.sources.frames import FrameSource, Hints, as_frame

        own = Options(**options).among(list(map(str, as_frame(path).columns)))
        return Table(FrameSource(path, Hints(own.labels, own.numeric, own.syntax())))
    paths = list(expanded([path] if isinstance(path, str | os.PathLike) else path))
    if client is None:
        return Table(open_files(paths, Options(**options), once=once))
    from .cluster import ClusterSource

    return Table(ClusterSource(paths, Options(**options), client))


# So that `help` and completion show the options by name.
*_own, _ = inspect.signature(read).parameters.values()
_parameters = [*_own, *inspect.signature(Options).parameters.values()]
vars(read)["__signature__"] = inspect.Signature(_parameters, return_annotation=Table)
