"""Refuses work that cannot fit, before it starts."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.types import Array

LINE = 8
"""The float64 values in a cache line."""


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


def require_room_for_summary(rows: int, width: int) -> None:
    """Refuses rows so wide that merging their factors would not fit."""
    require_memory(5 * rows * width, f"a summary of {width:,} columns")


def aligned(rows: int, columns: int, dtype: Any = np.float64, multiple: int = 1) -> Array:
    """Zeros whose rows start on cache lines, with the columns made up to that and to a multiple."""
    size = np.dtype(dtype).itemsize
    multiple = math.lcm(multiple, line := 8 * LINE // size)
    stride = -(-columns // multiple) * multiple
    room = np.zeros(rows * stride + line, dtype)
    skip = -room.ctypes.data // size % line
    return room[skip : skip + rows * stride].reshape(rows, stride)
