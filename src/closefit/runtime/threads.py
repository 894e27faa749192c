"""Work on several cores, with results that do not depend on how many there are."""

import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import lru_cache, reduce
from itertools import chain, islice
from typing import TypeVar

from closefit.types import T
from .blas import limit_this_thread, serial_blas

R = TypeVar("R")

_FAN_IN = 8
_this_thread = threading.local()


def _cores() -> tuple[int, ...]:
    """Those that this thread may use, where the system lets threads be placed."""
    return tuple(sorted(os.sched_getaffinity(0))) if sys.platform == "linux" else ()


def _move_to(cores: tuple[int, ...]) -> None:
    if cores and sys.platform == "linux":
        with suppress(OSError):
            os.sched_setaffinity(0, cores)


@lru_cache(maxsize=4)
def _pool(threads: int, cores: tuple[int, ...]) -> ThreadPoolExecutor:
    """Kept between calls, since starting threads takes as long as a small fit."""
    turns = itertools.count()

    def start() -> None:
        limit_this_thread()
        _this_thread.home = cores[next(turns) :: threads]

    return ThreadPoolExecutor(threads, "closefit", start)


def _run(work: Callable[[T], R], item: T, cores: tuple[int, ...]) -> R:
    """Linux can wake all workers on one core and leave them there, so each waits on its own.

    It is free while it works, as any thread that it starts would inherit the restriction.
    """
    _move_to(cores)
    try:
        return work(item)
    finally:
        _move_to(_this_thread.home)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], most: int = 256
) -> Generator[R, None, None]:
    """`map` on at `most` so many threads, in order. Close it if it is left early."""
    items = iter(items)
    first = list(islice(items, 2))
    # A worker that waited for the pool could be waiting for itself.
    if len(first) < 2 or hasattr(_this_thread, "home"):
        yield from map(work, chain(first, items))
        return
    with serial_blas() as allowed:
        pool = _pool(threads := min(allowed, most), cores := _cores())
        running: deque[Future[R]] = deque()
        try:
            for item in chain(first, items):
                running.append(pool.submit(copy_context().run, _run, work, item, cores))
                if len(running) > threads + 1:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                if not future.cancel():
                    future.exception()  # waits, so that no work outlives its call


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
