"""Opens files and pipes. The first bytes tell the format, since the name may say anything."""

import gzip
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from closefit.errors import ClosefitError, option
from closefit.types import FilePath
from .file_source import FileSource, about
from .layout import LaidOutReader
from .options import Options, split_lists
from .paths import note_table
from .reader import Reader
from .text import open_text

_ZIP = b"PK\x03\x04"
_WORKBOOKS = (_ZIP, b"\xd0\xcf\x11\xe0")
_CLOUDS = (b"LASF", b"ply\n", b"ply\r")
_FRAMES = (b"PAR1\x15", b"PAR1\x00", b"ARROW1\x00", b"\xff\xff\xff\xff")
_NOT_TEXT = (*_WORKBOOKS, *_CLOUDS, *_FRAMES, b"\x93NUMPY", b"%%Matrix")
_OTHERS = {
    b"\x89HDF": 'this is HDF5. In Python, pass one of its arrays, as h5py.File("{0}")["X"], or for '
    'AnnData anndata.read_h5ad("{0}", backed="r").',
    b"CDF\x01": (_NETCDF := 'this is netCDF. In Python, pass xarray.open_dataset("{}")["NAME"].'),
    b"CDF\x02": _NETCDF,
    b"SQLite format": "this is a database. Export a table as CSV, or pass it as a data frame.",
    b"MATLAB 5": 'this is a MATLAB file. In Python, pass scipy.io.loadmat("{}")["NAME"].',
}


def open_files(paths: Sequence[FilePath], options: Options, *, once: bool = False) -> FileSource:
    """The table in some files. With `once`, a pipe is read as it flows and not kept."""
    if not paths:
        raise ClosefitError("there is no file to read. Give at least one.")
    live = once and len(paths) == 1 and not options.transpose
    readers = [_open_file(path, options, live) for path in paths]
    return FileSource(readers, repeatable=readers[0].stamped is not None)


def _open_file(path: FilePath, options: Options, live: bool) -> Reader:
    with about(name := _name(path)):
        if not is_pipe(path):
            return _stamped(name, Path(path).expanduser().absolute(), options)
        pipe: Any = sys.stdin.buffer if path == "-" else Path(path).open("rb")  # noqa: SIM115
        opened = nullcontext(pipe) if path == "-" else pipe
        if live and not pipe.peek(80).startswith(_NOT_TEXT):
            return open_text(name, lambda: opened, options, None)
        # Accuracy may take a second pass, and a pipe gives only one.
        spool = tempfile.TemporaryDirectory(prefix="closefit-")
        with opened, Path(spool.name, "input").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        reader = _stamped(name, Path(copy.name), options)
        weakref.finalize(reader, spool.cleanup)
        return reader


def _stamped(name: str, path: Path, options: Options) -> Reader:
    before = note_table(path)
    reader = _reader_for(name, path, options)
    if options.lines and not isinstance(reader, LaidOutReader):
        raise ClosefitError(f"{option('lines')} is for text and workbooks. Leave it out.")
    reader.stamped = path, before
    return reader


def is_pipe(path: FilePath) -> bool:
    """Whether what is at the path can be read only once."""
    return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()


def _name(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def _reader_for(name: str, path: Path, options: Options) -> Reader:
    """The reader of one file. Only its own libraries are loaded."""
    with path.open("rb") as file:
        head = file.read(80)
    for signature, advice in _OTHERS.items():
        if head.startswith(signature):
            raise ClosefitError(advice.format(path.name))
    if head.startswith(_CLOUDS):
        from .clouds import LasReader, PlyReader

        return (LasReader if head.startswith(b"LASF") else PlyReader)(name, path, options)
    if options.classes:
        raise ClosefitError(f"{option('classes')} is for point clouds in LAS, LAZ or PLY.")
    is_npz = head.startswith(_ZIP) and b".npy" in head
    with suppress(OSError, EOFError, zlib.error), gzip.open(path) as packed:
        head = head if packed.read(8) != b"%%Matrix" else b"%%Matrix"
    if is_npz or head.startswith(b"%%Matrix"):
        from .matrices import SparseReader

        return SparseReader(name, path, options)
    if head.startswith(_WORKBOOKS):
        from .workbook import open_workbook

        return open_workbook(name, path, options)
    if head.startswith(b"\x93NUMPY"):
        from .npy import NpyReader

        return NpyReader(name, path, options)
    if head.startswith(_FRAMES):
        from .columnar import open_columnar

        return open_columnar(name, path, head, options)
    reader = open_text(name, lambda: path.open("rb"), options, path.stat().st_size)
    if ".xyz" in map(str.lower, path.suffixes):  # colours and the like may follow the coordinates
        numeric = split_lists(options.numeric, reader.names)
        others = [name for name in reader.columns if name not in reader.guessed][3:]
        further = {name: "an attribute of the points" for name in others if name not in numeric}
        reader.guessed = {**reader.guessed, **further}
    return reader
