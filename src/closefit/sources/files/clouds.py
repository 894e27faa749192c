"""LAS, LAZ and PLY point clouds. Their columns are x, y and z; other attributes are labels."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from closefit.errors import ClosefitError, check_columns, needs_extra, option
from closefit.sources.arrays import grain_of
from closefit.sources.block import Block
from closefit.sources.files.options import Options
from closefit.sources.files.reader import Reader, progress
from closefit.sources.slices import even_slices
from closefit.types import EPSILON

with needs_extra("pointcloud"):
    import laspy
    import lazrs
    import plyfile

_POINTS_PER_BLOCK = 2**18
_FAULTS = laspy.LaspyException, lazrs.LazrsError, plyfile.PlyParseError, ValueError, KeyError


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except ClosefitError:
        raise
    except _FAULTS as error:
        raise ClosefitError(f"the point cloud is damaged or cut short ({error}).") from None


class CloudReader(Reader):
    """What both formats share."""

    def __init__(self, name: str, path: Path, options: Options, grain: dict[str, float]) -> None:
        if options.transpose:
            raise ClosefitError(f"{option('transpose')} is not for point clouds. Leave it out.")
        self.name, self.path, self.options, self.grain = name, path, options, grain
        self.names = tuple(grain)
        options = options.among(self.names)
        numeric = (*"xyz", *options.numeric)
        check_columns((*numeric, "classification") if options.classes else numeric, self.names)
        self.columns = tuple(n for n in self.names if n in numeric and n not in options.labels)

    def records(self) -> Iterator[Any]:
        """The points in the wanted classes, some at a time, as the format's library holds them."""
        classes = self.options.classes
        with _damage():
            for points in self._all_records():
                yield points[np.isin(points["classification"], classes)] if classes else points

    @abstractmethod
    def _all_records(self) -> Iterator[Any]: ...

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        for points in self.records():
            carried = None
            if labels:
                import polars as pl

                carried = pl.DataFrame({name: _native(points[name]) for name in labels})
            values = np.column_stack([_native(points[name]) for name in columns])
            yield Block(values, columns, range(len(values)), labels=carried)


def _native(values: Any) -> Any:
    array = np.asarray(values)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


class LasReader(CloudReader):
    """A LAS or LAZ file, which streams."""

    def __init__(self, name: str, path: Path, options: Options) -> None:
        with _damage(), laspy.open(path) as file:
            self.header = header = file.header
        dimensions = [d.name for d in header.point_format.dimensions if d.num_elements == 1]
        super().__init__(name, path, options, dict.fromkeys([*"xyz", *dimensions[3:]], EPSILON))
        self.rows = None if options.classes else header.point_count

    def _all_records(self) -> Iterator[Any]:
        done = 0
        with laspy.open(self.path) as file:
            for points in file.chunk_iterator(_POINTS_PER_BLOCK):
                done += len(points)
                progress.get()(self.name, done / self.header.point_count)
                yield points
        if done < self.header.point_count:
            raise ValueError(f"{done:,} of {self.header.point_count:,} points")

    def coordinate_systems(self) -> list[str]:
        """Those in the header, each as one line of WKT."""
        records = self.header.vlrs.get("WktCoordinateSystemVlr")
        return [" ".join(record.string.split()) for record in records]

    def account(self) -> list[str]:
        return [f"LAS {self.header.version}", *self.options.account()]


class PlyReader(CloudReader):
    """A PLY file. Binary ones are mapped, and text is held in memory."""

    def __init__(self, name: str, path: Path, options: Options) -> None:
        with _damage():
            self.ply = plyfile.PlyData.read(path)
            self.vertices = vertices = self.ply["vertex"].data
        kinds = {name: vertices.dtype[name] for name in vertices.dtype.names}
        grain = {name: grain_of(kind) for name, kind in kinds.items() if kind.kind != "O"}
        super().__init__(name, path, options, grain)
        self.rows = None if options.classes else len(vertices)

    def _all_records(self) -> Iterator[Any]:
        return (self.vertices[rows] for rows in even_slices(len(self.vertices), _POINTS_PER_BLOCK))

    def account(self) -> list[str]:
        return ["PLY", *self.options.account()]
