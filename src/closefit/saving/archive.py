"""A saved file: an `.npz` of plain arrays, with a JSON header. docs/format.md defines it."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from closefit.errors import ClosefitError, refusing
from closefit.types import FilePath
from .atomic import replacing
from .records import VERSION, Saved, record, restore

ZIP_SIGNATURE = b"PK\x03\x04"

_DAMAGED_ARCHIVE = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_DAMAGED_HEADER = AttributeError, KeyError, TypeError, ValueError


def save(result: Saved, path: FilePath) -> None:
    """Writes a result to this path, without adding a suffix, once it is known to load again."""
    header, arrays = record(result)
    with refusing("cannot save this result, as it would not load: {}.", *_DAMAGED_HEADER):
        restore(header, arrays)
    text = json.dumps(header, allow_nan=False, default=str)
    with replacing(path) as file:
        np.savez(file, **arrays, header=np.frombuffer(text.encode(), np.uint8))


def load(path: FilePath) -> Any:
    """Opens a result that `save` wrote, in this or any earlier release. No code in it is run.

    Returns:
        The result as it was saved.

    Raises:
        ClosefitError: If the file is damaged, foreign, or from a newer release.

    Examples:
        >>> cf.fit_line("examples/pearson.csv").save("line.npz")
        >>> cf.load("line.npz").n
        10
    """
    damaged = f"{path} is damaged or cut short ({{}}). Save it again, or use a copy."
    with refusing(damaged, *_DAMAGED_ARCHIVE, *_DAMAGED_HEADER):
        try:
            with Path(path).expanduser().open("rb") as file:
                return _read(file, path)
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise ClosefitError(f"cannot read {path}: {error.strerror}.") from None


def _read(file: BinaryIO, path: FilePath) -> Saved:
    foreign = f"{path} is not a saved closefit result. Write one with `save` or --save."
    if file.read(len(ZIP_SIGNATURE)) != ZIP_SIGNATURE:
        raise ClosefitError(foreign)
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        if "header" not in arrays:
            raise ClosefitError(foreign)
        header = json.loads(arrays["header"].tobytes())
        if not isinstance(header, dict) or header.get("format") != "closefit":
            raise ClosefitError(foreign)
        if header["version"] > VERSION:
            raise ClosefitError(
                f"{path} has format version {header['version']}, and this release reads "
                f"up to {VERSION}. Upgrade closefit to open it."
            )
        return restore(header, arrays)
