"""Polars waits for ever in a forked child if its threads had started, so that is refused."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from closefit.errors import ClosefitError

_had_threads: list[bool] = []
_broken = False


def require_polars() -> None:
    """Refuses work for Polars in a process where it would hang."""
    if _broken:
        raise ClosefitError(
            "this needs Polars, which cannot run in a forked process once its parent has used it. "
            'Start the workers with multiprocessing.get_context("spawn"), or pass them arrays.'
        )


def _before_fork() -> None:
    used = "polars" in sys.modules
    if used and sys.platform == "linux":  # where the threads can be seen
        with suppress(OSError):
            names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
            used = any(name.startswith(("polars", "async-executor", "tokio")) for name in names)
    _had_threads[:] = [used]


def _in_child() -> None:
    global _broken
    _broken = _broken or any(_had_threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
