"""Point clouds written with more attributes, and otherwise as they were."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path

import numpy as np

from closefit.errors import ClosefitError, needs_extra
from closefit.saving.atomic import replacing
from closefit.sources.files.clouds import LasReader, PlyReader
from closefit.sources.files.table import Table
from closefit.types import Array

with needs_extra("pointcloud"):
    import laspy
    import plyfile


def check_cloud(path: str, table: Table) -> None:
    """Refuses LAS output where there is no one header to take the scale and the system from."""
    single_las = len(table.readers) == 1 and isinstance(table.readers[0], LasReader)
    if not path.lower().endswith(".ply") and not single_las:
        raise ClosefitError(
            f"cannot write {path}: LAS output takes its precision and coordinate system from one "
            "LAS input. Name a .ply, .csv or .parquet file."
        )


def write_cloud(
    path: str, table: Table, coordinates: tuple[str, ...], added: Mapping[str, Array]
) -> None:
    """Writes the table's points with these attributes added, or replaced where they exist."""
    reader = table.readers[0]
    if path.lower().endswith(".ply"):
        _write_ply(path, table, coordinates, added)
    elif isinstance(reader, LasReader):
        _write_las(path, reader, added)


def _write_las(path: str, reader: LasReader, added: Mapping[str, Array]) -> None:
    header, start = deepcopy(reader.header), 0
    header.remove_extra_dims([n for n in header.point_format.extra_dimension_names if n in added])
    header.add_extra_dims([laspy.ExtraBytesParams(n, values.dtype) for n, values in added.items()])
    packed = Path(path).suffix.lower() == ".laz"
    with (
        replacing(path) as file,
        laspy.open(file, "w", header=header, do_compress=packed, closefd=False) as out,
    ):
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
    path: str, table: Table, coordinates: tuple[str, ...], added: Mapping[str, Array]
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
        comments = [f"crs {system}" for system in systems]
    columns = {"_".join(name.split()): _for_ply(v) for name, v in (columns | dict(added)).items()}
    kinds = [(name, values.dtype) for name, values in columns.items()]
    records = np.rec.fromarrays(list(columns.values()), dtype=kinds)
    elements = [plyfile.PlyElement.describe(records, "vertex"), *others]
    with replacing(path) as file:
        plyfile.PlyData(elements, byte_order="<", comments=comments).write(file)


def _columns_of(table: Table, coordinates: tuple[str, ...]) -> dict[str, Array]:
    """All of a table's columns, with the coordinates called x, y and z."""
    block = table.carrying(table.labels).gather()
    renamed = dict(zip(coordinates, "xyz", strict=True))
    names = [renamed.get(name, name) for name in table.columns]
    columns = dict(zip(names, block.floats().T, strict=True))
    for series in block.labels.iter_columns() if table.labels else []:
        if not series.dtype.is_numeric():
            raise ClosefitError(
                f'PLY cannot hold the text in "{series.name}". Name a .csv or .parquet file.'
            )
        columns[series.name] = series.to_numpy()
    return columns


def _for_ply(values: Array) -> Array:
    """PLY has no 64-bit integers."""
    return values.astype(float) if values.dtype.kind in "iu" and values.itemsize == 8 else values
