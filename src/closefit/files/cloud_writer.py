"""Writes points with added attributes to LAS, LAZ or PLY, keeping what the input had."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path

import numpy as np

from closefit.errors import ClosefitError, needs_extra, refusing
from closefit.saving.atomic import replacing
from closefit.types import Array
from .clouds import XYZ, LasReader, PlyReader
from .file_source import FileSource
from .paths import check_point_paths

with needs_extra("pointcloud"):
    import laspy
    import lazrs
    import plyfile

Attributes = Mapping[str, Array]  # by name, one value for each point

_MOST_STEPS = 1e9  # LAS stores a coordinate as a 32-bit count of steps, which ends at 2.1e9
_OFFSET_STEPS = 1e6  # the offset is rounded to so many steps, to keep decimals short
_LONGEST_NAME = 30  # of LAS's 32 bytes for an attribute's name, leaving a _ and a closing zero
_PLAIN_POINT_FORMAT = 6  # in LAS 1.4, without colours or waveforms
_COMMENT_PIECE = re.compile(r".{1,899}(?:,|$)|.{900}")
"""Cuts text after a comma if it can. Open3D gives up at a comment of over 1,024 characters."""
_COLOURS = "red", "green", "blue"


def write_cloud(
    path: str, table: FileSource, coordinates: tuple[str, ...], added: Attributes
) -> None:
    """Writes the table's points with these attributes added, or replaced where they exist."""
    check_point_paths(table.paths, path)
    table.check_unchanged()
    reader = table.readers[0]
    if path.lower().endswith(".ply"):
        _write_ply(path, table, coordinates, added)
    elif not isinstance(reader, LasReader):
        _write_new_las(path, {**_attributes_of(table, coordinates), **added})
    elif len(table.readers) == 1:
        _copy_las(path, reader, added)
    else:
        raise ClosefitError(
            f"cannot write {path}: LAS output takes its precision and coordinate system from one "
            "LAS input. Name a .ply, .csv or .parquet file."
        )


def _attributes_of(table: FileSource, coordinates: tuple[str, ...]) -> dict[str, Array]:
    """All of a table's columns, with the coordinates renamed to x, y and z."""
    blocks = list(table.carrying(table.schema.labels).blocks())
    renamed = dict(zip(coordinates, XYZ, strict=True))
    names = [renamed.get(name, name) for name in table.columns]
    numbers = np.vstack([block.floats() for block in blocks])
    attributes = dict(zip(names, numbers.T, strict=True))
    for j, name in enumerate(table.labels):
        attributes[name] = np.concatenate([block.labels[j] for block in blocks])
        if attributes[name].dtype.kind not in "fiu":
            raise ClosefitError(
                f'a point cloud cannot hold the text in "{name}". Name a .csv or .parquet file.'
            )
    return attributes


def _ascii(text: str) -> str:
    """Text with escapes for whatever the headers of LAS and PLY cannot hold."""
    return text.encode("ascii", "backslashreplace").decode()


def _is_laz(path: str) -> bool:
    return Path(path).suffix.lower() == ".laz"


def _write_new_las(path: str, attributes: Attributes) -> None:
    """Writes points that did not come from LAS. Their attributes become extra bytes."""
    points = np.column_stack([attributes[name] for name in XYZ])
    if not np.isfinite(points).all():
        raise ClosefitError("LAS cannot hold a gap. Name a .ply, .csv or .parquet file.")
    header = laspy.LasHeader(point_format=_PLAIN_POINT_FORMAT, version="1.4")
    extent = np.ptp(points, axis=0).max() or 1.0
    step = 10 ** np.ceil(np.log10(extent / _MOST_STEPS))  # the finest power of ten that fits
    header.scales = np.full(len(XYZ), step)
    header.offsets = np.round(points.min(axis=0) / step / _OFFSET_STEPS) * step * _OFFSET_STEPS

    standard = {name.lower() for name in header.point_format.dimension_names}
    extra = []
    for name, values in attributes.items():
        if name not in XYZ:
            short = _ascii(name)[:_LONGEST_NAME]
            if name.lower() in standard:
                short += "_"
            extra.append((short, values))
    _add_extra_bytes(header, extra)
    cloud = laspy.LasData(header)
    cloud.xyz = points
    for name, values in extra:
        cloud[name] = values
    with replacing(path) as file:
        cloud.write(file, do_compress=_is_laz(path))


def _copy_las(path: str, reader: LasReader, added: Attributes) -> None:
    """Streams a LAS file's points to another, with the same precision and coordinate system."""
    header = deepcopy(reader.header)
    replaced = [name for name in header.point_format.extra_dimension_names if name in added]
    header.remove_extra_dims(replaced)
    _add_extra_bytes(header, added.items())
    for records in header.vlrs, header.evlrs or []:  # COPC's index does not fit the new file
        records[:] = [record for record in records if record.user_id != "copc"]

    with (
        refusing(f"cannot write {path} ({{}}). Nothing was changed.", lazrs.LazrsError),
        replacing(path) as file,
        laspy.open(file, "w", header=header, do_compress=_is_laz(path), closefd=False) as out,
    ):
        _restore_extra_bytes(out.header, reader, added)
        start = 0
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


def _add_extra_bytes(header: laspy.LasHeader, extra: Iterable[tuple[str, Array]]) -> None:
    header.add_extra_dims([laspy.ExtraBytesParams(name, values.dtype) for name, values in extra])


def _restore_extra_bytes(header: laspy.LasHeader, reader: LasReader, added: Attributes) -> None:
    """laspy describes extra bytes anew, without their mark for no data and with wrong ranges."""
    descriptions = header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    for j, description in enumerate(descriptions):
        name = description.format_name()
        if name not in added:
            descriptions[j] = deepcopy(reader.extra_bytes.get(name, description))
    for description in descriptions:
        if description.data_type:  # without a type, the options hold the size
            description.options &= ~(description.MIN_BIT_MASK | description.MAX_BIT_MASK)


def _write_ply(
    path: str, table: FileSource, coordinates: tuple[str, ...], added: Attributes
) -> None:
    reader = table.readers[0]
    comments = []
    other_elements = []
    if isinstance(reader, PlyReader) and len(table.readers) == 1:
        vertices = np.concatenate(list(reader.records()))
        attributes = {name: vertices[name] for name in reader.vertices.dtype.names}
        comments = reader.ply.comments
        if len(vertices) == len(reader.vertices):  # faces refer to vertices by position
            other_elements = [element for element in reader.ply if element.name != "vertex"]
    else:
        attributes = _attributes_of(table, coordinates)
    if isinstance(reader, LasReader):
        attributes |= _colours_in_8_bits(attributes)
        for system in reader.coordinate_systems():
            comments += [f"crs {piece}" for piece in _COMMENT_PIECE.findall(_ascii(system))]

    elements = [_vertex_element({**attributes, **added}), *other_elements]
    with replacing(path) as file:
        plyfile.PlyData(elements, byte_order="<", comments=comments).write(file)


def _colours_in_8_bits(attributes: Attributes) -> dict[str, Array]:
    """Readers of PLY expect 8 bits. LAS has 16, though many files use only the lower 8."""
    colours = {name: attributes[name].astype(np.uint16) for name in _COLOURS if name in attributes}
    if any(values.max() > np.iinfo(np.uint8).max for values in colours.values()):
        colours = {name: values >> 8 for name, values in colours.items()}
    return {name: values.astype(np.uint8) for name, values in colours.items()}


def _vertex_element(attributes: Attributes) -> plyfile.PlyElement:
    """PLY allows no spaces in names, and has no 64-bit integers."""
    properties = {}
    for name, values in attributes.items():
        if values.dtype.kind in "iu" and values.itemsize == np.dtype(np.int64).itemsize:
            values = values.astype(float)
        properties[_ascii("_".join(name.split()))] = values
    dtype = [(name, values.dtype) for name, values in properties.items()]
    records = np.rec.fromarrays(list(properties.values()), dtype=dtype)
    return plyfile.PlyElement.describe(records, "vertex")
