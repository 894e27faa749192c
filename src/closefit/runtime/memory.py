"""Refuses work that cannot fit, before it starts."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath

from closefit.errors import ClosefitError, option


class TooLarge(ClosefitError):
    """A request that cannot fit in memory."""


@cache
def memory() -> float:
    """The machine's, or its container's, in bytes."""
    if not hasattr(os, "sysconf"):
        return math.inf
    return min(
        [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *cgroup_limits(Path("/"))]
    )


def cgroup_limits(root: Path) -> Iterator[int]:
    """Those of this process's control group and of the groups around it, in either version."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = PurePath(group.lstrip("/"))
        for folder in [own, *own.parents]:
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())


def require_memory(values: float, what: str) -> None:
    """Refuses work that would hold more float64 values than the machine can."""
    if 8 * values > memory():
        raise TooLarge(
            f"{what} would take {8 * values / 1e9:,.1f} GB, and this machine has "
            f"{memory() / 1e9:,.1f}. Ask pca for a few components, as with {option('k', 50)}, "
            f"or choose fewer columns with {option('columns', '…')}."
        )
