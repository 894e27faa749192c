"""Refuses Polars in a forked child, where it hangs if its threads had started in the parent."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from closefit.errors import ClosefitError

_POLARS_THREADS = ("polars", "async-executor", "tokio")  # how their names begin

_started_before_fork = False
_would_hang = False


def require_polars() -> None:
    """Refuses work for Polars in a process where it would hang."""
    if _would_hang:
        raise ClosefitError(
            "this needs Polars, which cannot run in a forked process once its parent has used it. "
            'Start the workers with multiprocessing.get_context("spawn"), or pass them arrays.'
        )


def _polars_may_have_threads() -> bool:
    if "polars" not in sys.modules:
        return False
    if sys.platform == "linux":  # elsewhere the threads cannot be seen
        with suppress(OSError):
            names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
            return any(name.startswith(_POLARS_THREADS) for name in names)
    return True


def _before_fork() -> None:
    global _started_before_fork
    _started_before_fork = _polars_may_have_threads()


def _in_child() -> None:
    global _would_hang
    if _started_before_fork:
        _would_hang = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
