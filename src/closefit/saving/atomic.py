"""Writes that replace a file whole or leave it as it was."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from closefit.errors import ClosefitError
from closefit.types import FilePath

_LONGEST_STEM = 100  # characters of the target's name in a draft's, which may have 255 bytes


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is complete and on disk.

    "-" is standard output. It, pipes and devices cannot be replaced, and are written directly.
    """
    if path == "-":
        yield sys.stdout.buffer
        return
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():
            with target.open("wb") as file:
                yield file
        else:
            with _draft_of(target.resolve()) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise ClosefitError(f"cannot write {path}: {reason}. Nothing was changed.") from None


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    """A hidden file beside the target, since a rename is atomic only within a file system."""
    draft = target.with_name(f".{target.name[:_LONGEST_STEM]}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
