"""Work on several cores, with results that do not depend on how many there are."""

import itertools
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import reduce
from itertools import chain, islice
from typing import TypeVar

from closefit.types import T
from .blas import limit_this_thread, serial_blas

R = TypeVar("R")

_FAN_IN = 8
_turns = itertools.count()


def _start_worker() -> None:
    limit_this_thread()
    if sys.platform == "linux":
        # New threads can share one core for longer than a fit takes, so each is moved once.
        with suppress(OSError):
            cores = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, {cores[next(_turns) % len(cores)]})
            os.sched_setaffinity(0, cores)


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], most: int = 256
) -> Generator[R, None, None]:
    """`map` on at `most` so many threads, in order. Close it if it is left early."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    with (
        serial_blas() as allowed,
        ThreadPoolExecutor(threads := min(allowed, most), initializer=_start_worker) as pool,
    ):
        running: deque[Future[R]] = deque()
        for item in chain(first, items):
            running.append(pool.submit(copy_context().run, work, item))
            if len(running) > threads + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def run_all(work: Callable[[T], object], items: Iterable[T]) -> None:
    """`in_parallel` for work that leaves its results in place."""
    for _ in in_parallel(work, items):
        pass


def merge_all(merge: Callable[[T, T], T], parts: Iterable[T]) -> T | None:
    """Merges parts in order, in a tree, so that rounding and memory grow as the logarithm."""
    levels: dict[int, T] = {}
    for count, part in enumerate(parts, 1):
        for level in range(count):
            if level in levels:
                part = merge(levels.pop(level), part)
            if count % _FAN_IN ** (level + 1):
                break
        levels[level] = part
    return reduce(merge, (levels[i] for i in sorted(levels, reverse=True))) if levels else None
