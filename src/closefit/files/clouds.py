"""LAS, LAZ and PLY point clouds. Their columns are x, y and z; other attributes are labels."""

import re
import struct
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from closefit.errors import ClosefitError, check_columns, counted, needs_extra, option, refusing
from closefit.saving.atomic import replacing
from closefit.sources import Block, even_slices
from closefit.sources.arrays import epsilon_of
from closefit.types import EPSILON, Array
from .file_source import FileSource
from .options import Options
from .paths import check_point_paths
from .reader import Reader, progress

with needs_extra("pointcloud"):
    import laspy
    import lazrs
    import plyfile

_POINTS_PER_BLOCK = 2**18
_GEOGRAPHIC, _PROJECTED, _VERTICAL = 2048, 3072, 4096
"""GeoTIFF's keys."""
_FAULTS = (
    laspy.LaspyException,
    lazrs.LazrsError,
    plyfile.PlyParseError,
    ValueError,
    KeyError,
    EOFError,
    MemoryError,
    struct.error,
)
_damage = partial(refusing, "the point cloud is damaged or cut short ({}).", *_FAULTS)


class CloudReader(Reader):
    def __init__(self, name: str, path: Path, options: Options, epsilon: dict[str, float]) -> None:
        if options.transpose:
            raise ClosefitError(f"{option('transpose')} is not for point clouds. Leave it out.")
        self.name, self.path, self.options, self.epsilon = name, path, options, epsilon
        self.names = tuple(epsilon)
        options = options.among(self.names)
        numeric = (*"xyz", *options.numeric)
        check_columns((*numeric, "classification") if options.classes else numeric, self.names)
        self.columns = tuple(n for n in self.names if n in numeric and n not in options.labels)

    def records(self) -> Iterator[Any]:
        """The points in the wanted classes, some at a time, as the format's library holds them."""
        classes = list(map(int, self.options.classes))
        with _damage():
            for points in self._all_records():
                yield points[np.isin(points["classification"], classes)] if classes else points

    @abstractmethod
    def _all_records(self) -> Iterator[Any]: ...

    def _numbers(self, points: Any, name: str) -> Array:
        return _native(points[name])

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        for points in self.records():
            carried = tuple(_native(points[name]) for name in labels)
            values = np.column_stack([self._numbers(points, name) for name in columns])
            values = self.options.syntax().with_gaps(values)
            yield Block(values, columns, range(len(values)), labels=carried)


def _native(values: Any) -> Any:
    array = np.asarray(values)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


class LasReader(CloudReader):
    """A LAS or LAZ file, which streams."""

    def __init__(self, name: str, path: Path, options: Options) -> None:
        with _damage():
            _check_counts(path)
            with laspy.open(path) as file:
                self.header = header = file.header
        records = header.vlrs.get("ExtraBytesVlr")
        self.extra = {s.format_name(): s for record in records for s in record.extra_bytes_structs}
        dimensions = [d.name for d in header.point_format.dimensions if d.num_elements == 1]
        super().__init__(name, path, options, dict.fromkeys([*"xyz", *dimensions[3:]], EPSILON))

    def _all_records(self) -> Iterator[Any]:
        done = withheld = 0
        with laspy.open(self.path) as file:
            for points in file.chunk_iterator(_POINTS_PER_BLOCK):
                done += len(points)
                progress.get()(self.name, done / self.header.point_count)
                flagged = np.asarray(points["withheld"], bool)
                withheld += int(flagged.sum())
                yield points[~flagged] if flagged.any() else points
        self.left_out = [f"{counted(withheld, 'withheld point')} left out"] if withheld else []
        if done < self.header.point_count:
            raise ValueError(f"{done:,} of {self.header.point_count:,} points")

    def _numbers(self, points: Any, name: str) -> Array:
        values, no_data = _native(points[name]), getattr(self.extra.get(name), "no_data", None)
        return (
            values if no_data is None else np.where(points.array[name] == no_data, np.nan, values)
        )

    def coordinate_systems(self) -> list[str]:
        """Those in the header, each as one line of WKT, or else by their EPSG codes."""
        records = [*self.header.vlrs, *(self.header.evlrs or [])]
        systems = (r.string for r in records if type(r).__name__ == "WktCoordinateSystemVlr")
        keys = (key for record in records for key in getattr(record, "geo_keys", ()))
        codes = {key.id: key.value_offset for key in keys if 0 < key.value_offset < 32767}
        named = filter(
            None, [codes.get(_PROJECTED) or codes.get(_GEOGRAPHIC), codes.get(_VERTICAL)]
        )
        return [" ".join(system.split()) for system in systems] or [
            f"EPSG:{code}" for code in named
        ]

    def account(self) -> list[str]:
        return [f"LAS {self.header.version}", *self.options.account(), *self.left_out]


def _check_counts(path: Path) -> None:
    """laspy would read as many records as a damaged header says, however long that takes."""
    with path.open("rb") as file:
        head = file.read(247)
    (records,) = struct.unpack_from("<I", head, 100)
    (extended,) = struct.unpack_from("<I", head, 243) if head[25] >= 4 else (0,)
    if 54 * records + 60 * extended > path.stat().st_size:
        raise ValueError("its header counts more records than it can hold")


class PlyReader(CloudReader):
    """A PLY file. Binary ones are mapped, and text is held in memory."""

    def __init__(self, name: str, path: Path, options: Options) -> None:
        with _damage():
            self.ply = plyfile.PlyData.read(path)
            self.vertices = vertices = self.ply["vertex"].data
        kinds = {name: vertices.dtype[name] for name in vertices.dtype.names}
        epsilon = {name: epsilon_of(kind) for name, kind in kinds.items() if kind.kind != "O"}
        super().__init__(name, path, options, epsilon)
        self.rows = None if options.classes else len(vertices)

    def _all_records(self) -> Iterator[Any]:
        return (self.vertices[rows] for rows in even_slices(len(self.vertices), _POINTS_PER_BLOCK))

    def account(self) -> list[str]:
        return ["PLY", *self.options.account()]


def write_cloud(
    path: str, table: FileSource, coordinates: tuple[str, ...], added: Mapping[str, Array]
) -> None:
    """Writes the table's points with these attributes added, or replaced where they exist."""
    check_point_paths(table.paths, path)
    table.check_unchanged()
    reader = table.readers[0]
    if path.lower().endswith(".ply"):
        _write_ply(path, table, coordinates, added)
    elif isinstance(reader, LasReader) and len(table.readers) == 1:
        _write_las(path, reader, added)
    elif not isinstance(reader, LasReader):
        _write_new_las(path, _columns_of(table, coordinates) | dict(added))
    else:
        raise ClosefitError(
            f"cannot write {path}: LAS output takes its precision and coordinate system from one "
            "LAS input. Name a .ply, .csv or .parquet file."
        )


def _write_new_las(path: str, columns: dict[str, Array]) -> None:
    """With the finest power of ten for a step that 32 bits allow, and attributes as extra bytes."""
    points = np.column_stack([columns.pop(letter) for letter in "xyz"])
    if not np.isfinite(points).all():
        raise ClosefitError("LAS cannot hold a gap. Name a .ply, .csv or .parquet file.")
    header = laspy.LasHeader(point_format=6, version="1.4")
    step = 10 ** np.ceil(np.log10((np.ptp(points, axis=0).max() or 1.0) / 1e9))
    header.scales, header.offsets = (
        np.full(3, step),
        np.round(points.min(axis=0) / step / 1e6) * step * 1e6,
    )
    standard = {name.lower() for name in header.point_format.dimension_names}
    names = [_ascii(name)[:30] + "_" * (name.lower() in standard) for name in columns]
    header.add_extra_dims(
        [laspy.ExtraBytesParams(n, v.dtype) for n, v in zip(names, columns.values(), strict=True)]
    )
    cloud = laspy.LasData(header)
    cloud.xyz = points
    for name, values in zip(names, columns.values(), strict=True):
        cloud[name] = values
    with replacing(path) as file:
        cloud.write(file, do_compress=Path(path).suffix.lower() == ".laz")


def _write_las(path: str, reader: LasReader, added: Mapping[str, Array]) -> None:
    header, start = deepcopy(reader.header), 0
    header.remove_extra_dims([n for n in header.point_format.extra_dimension_names if n in added])
    header.add_extra_dims([laspy.ExtraBytesParams(n, values.dtype) for n, values in added.items()])
    for records in header.vlrs, header.evlrs or []:  # COPC's index is not that of the new file
        records[:] = [record for record in records if record.user_id != "copc"]
    packed = Path(path).suffix.lower() == ".laz"
    with (
        refusing(f"cannot write {path} ({{}}). Nothing was changed.", lazrs.LazrsError),
        replacing(path) as file,
        laspy.open(file, "w", header=header, do_compress=packed, closefd=False) as out,
    ):
        # laspy describes the extra bytes anew: without their mark for no data, with wrong ranges.
        described = out.header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
        for j, extra in enumerate(described):
            if (name := extra.format_name()) not in added:
                described[j] = extra = deepcopy(reader.extra.get(name, extra))
            if extra.data_type:  # else its options hold its size
                extra.options &= ~(extra.MIN_BIT_MASK | extra.MAX_BIT_MASK)
        for points in reader.records():
            wider = laspy.ScaleAwarePointRecord.zeros(len(points), header=header)
            for name in points.array.dtype.names:
                if name not in added:
                    wider.array[name] = points.array[name]
            for name, values in added.items():
                wider.array[name] = values[start : start + len(points)]
            out.write_points(wider)
            start += len(points)
        if header.evlrs:
            out.write_evlrs(header.evlrs)


def _write_ply(
    path: str, table: FileSource, coordinates: tuple[str, ...], added: Mapping[str, Array]
) -> None:
    reader, others = table.readers[0], []
    if len(table.readers) == 1 and isinstance(reader, PlyReader):
        vertices = np.concatenate(list(reader.records()))
        columns = {name: vertices[name] for name in reader.vertices.dtype.names}
        comments = reader.ply.comments
        if len(vertices) == len(reader.vertices):  # faces count on every vertex
            others = [element for element in reader.ply if element.name != "vertex"]
    else:
        columns = _columns_of(table, coordinates)
        systems = reader.coordinate_systems() if isinstance(reader, LasReader) else []
        # Open3D gives up at a comment of over 1,024 characters.
        runs = (re.findall(r".{1,899}(?:,|$)|.{900}", _ascii(system)) for system in systems)
        comments = [f"crs {run}" for system in runs for run in system]
        colours = [name for name in ("red", "green", "blue") if name in columns]
        if isinstance(reader, LasReader) and colours:  # readers of PLY expect 8 bits
            shift = 8 if max(columns[name].max() for name in colours) > 255 else 0
            columns |= {
                n: (columns[n].astype(np.uint16) >> shift).astype(np.uint8) for n in colours
            }
    columns = {
        _ascii("_".join(name.split())): _for_ply(v) for name, v in (columns | dict(added)).items()
    }
    kinds = [(name, values.dtype) for name, values in columns.items()]
    records = np.rec.fromarrays(list(columns.values()), dtype=kinds)
    elements = [plyfile.PlyElement.describe(records, "vertex"), *others]
    with replacing(path) as file:
        plyfile.PlyData(elements, byte_order="<", comments=comments).write(file)


def _columns_of(table: FileSource, coordinates: tuple[str, ...]) -> dict[str, Array]:
    """All of a table's columns, with the coordinates called x, y and z."""
    blocks = list(table.carrying(table.schema.labels).blocks())
    renamed = dict(zip(coordinates, "xyz", strict=True))
    names = [renamed.get(name, name) for name in table.columns]
    columns = dict(zip(names, np.vstack([b.floats() for b in blocks]).T, strict=True))
    for j, name in enumerate(table.labels):
        columns[name] = np.concatenate([block.labels[j] for block in blocks])
        if columns[name].dtype.kind not in "fiu":
            raise ClosefitError(
                f'a point cloud cannot hold the text in "{name}". Name a .csv or .parquet file.'
            )
    return columns


def _ascii(text: str) -> str:
    """PLY's header holds nothing else."""
    return text.encode("ascii", "backslashreplace").decode()


def _for_ply(values: Array) -> Array:
    """PLY has no 64-bit integers."""
    return values.astype(float) if values.dtype.kind in "iu" and values.itemsize == 8 else values
