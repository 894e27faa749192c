"""Tells a file's format from its first bytes, since its name may say anything."""

from pathlib import Path

from closefit.errors import ClosefitError, option
from closefit.files.options import Options, split_lists
from closefit.files.reader import Reader
from closefit.files.text import open_text

_ZIP = b"PK\x03\x04"
_WORKBOOKS = (_ZIP, b"\xd0\xcf\x11\xe0")
_CLOUDS = (b"LASF", b"ply\n", b"ply\r")
_FRAMES = (b"PAR1\x15", b"PAR1\x00", b"ARROW1\x00", b"\xff\xff\xff\xff")


def reader_for(name: str, path: Path, options: Options) -> Reader:
    """The reader of one file. Only its own libraries are loaded."""
    with path.open("rb") as file:
        head = file.read(80)
    if head.startswith(_CLOUDS):
        from closefit.files.clouds import LasReader, PlyReader

        return (LasReader if head.startswith(b"LASF") else PlyReader)(name, path, options)
    if options.classes:
        raise ClosefitError(f"{option('classes')} is for point clouds in LAS, LAZ or PLY.")
    is_npz = head.startswith(_ZIP) and b".npy" in head
    if is_npz or head.startswith(b"%%Matrix") or path.name.lower().endswith(".mtx.gz"):
        from closefit.files.matrices import SparseReader

        return SparseReader(name, path, options)
    if head.startswith(_WORKBOOKS):
        from closefit.files.workbook import open_workbook

        return open_workbook(name, path, options)
    if head.startswith(b"\x93NUMPY"):
        from closefit.files.npy import NpyReader

        return NpyReader(name, path, options)
    if head.startswith(_FRAMES):
        from closefit.files.columnar import open_columnar

        return open_columnar(name, path, head, options)
    reader = open_text(name, lambda: path.open("rb"), options, path.stat().st_size)
    if ".xyz" in map(str.lower, path.suffixes):  # colours and the like may follow the coordinates
        numeric = split_lists(options.numeric, reader.names)
        further = (name for name in reader.columns[3:] if name in numeric)
        reader.columns = (*reader.columns[:3], *further)
    return reader
