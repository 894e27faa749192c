"""Saved results: an `.npz` of plain arrays, with a JSON header. docs/format.md defines it."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from closefit.engine.layer import Layer
from closefit.errors import ClosefitError
from closefit.methods.neural.learner import Experience, NeuralPCA
from closefit.methods.neural.progress import Progress
from closefit.methods.result import Result
from closefit.views.atomic import replacing

FORMAT = "closefit"
VERSION = 1
KINDS: dict[str, type[Any]] = {
    kind.__name__: kind
    for kind in (*Result.__subclasses__(), NeuralPCA, Experience, Progress, Layer)
}
_DAMAGED_ARCHIVE = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_DAMAGED_HEADER = AttributeError, KeyError, TypeError, ValueError


def save(result: object, path: str | os.PathLike[str]) -> None:
    """Writes a result to exactly this path."""
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "result": _pack(result, "result", arrays)}
    text = json.dumps(header, allow_nan=False, default=str)
    arrays["header"] = np.frombuffer(text.encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Opens a result that `save` wrote, in this or any earlier release. No code in it is run."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return _read(file, path)
    except ClosefitError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ClosefitError(f"cannot read {path}: {error.strerror}.") from None
    except (*_DAMAGED_ARCHIVE, *_DAMAGED_HEADER) as error:
        raise ClosefitError(
            f"{path} is damaged or cut short ({error}). Save it again, or use a copy."
        ) from None


def _read(file: BinaryIO, path: object) -> Any:
    foreign = f"{path} is not a saved closefit result. Write one with `save` or --save."
    if file.read(4) != b"PK\x03\x04":
        raise ClosefitError(foreign)
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes()) if "header" in arrays else {}
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise ClosefitError(foreign)
        if header["version"] > VERSION:
            raise ClosefitError(
                f"{path} has format version {header['version']}, and this release reads "
                f"up to {VERSION}. Upgrade closefit to open it."
            )
        return _unpack(header["result"], arrays)


def _pack(value: Any, key: str, arrays: dict[str, Any]) -> Any:
    """A value as JSON, with its arrays moved out."""
    if type(value) in KINDS.values():
        named = {
            f.name: _pack(getattr(value, f.name), f"{key}.{f.name}", arrays) for f in fields(value)
        }
        return {"kind": type(value).__name__, "fields": named}
    if isinstance(value, np.ndarray):
        arrays[key] = value
        return {"array": key}
    if isinstance(value, Mapping):
        return {"mapping": {name: _pack(item, key, arrays) for name, item in value.items()}}
    if isinstance(value, tuple):
        return [_pack(item, f"{key}.{i}", arrays) for i, item in enumerate(value)]
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": str(value)} if isinstance(value, float) and not np.isfinite(value) else value


def _unpack(value: Any, arrays: Mapping[str, Any]) -> Any:
    match value:
        case {"kind": kind, "fields": named}:
            return KINDS[kind](**{name: _unpack(item, arrays) for name, item in named.items()})
        case {"array": key}:
            return arrays[key]
        case {"mapping": named}:
            return {name: _unpack(item, arrays) for name, item in named.items()}
        case {"float": text}:
            return float(text)
        case list():
            return tuple(_unpack(item, arrays) for item in value)
    return value
