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
from typing import TypeVar

from closefit.types import T
from .blas import limit_this_thread, serial_blas

R = TypeVar("R")

_FAN_IN = 8  # the parts that `merge_all` merges one after another, before it starts another branch
_MOST_THREADS = 256

_this_thread = threading.local()


def _cores() -> tuple[int, ...]:
    """The cores that this thread may use, or none if the system does not let threads be placed."""
    if sys.platform == "linux":
        return tuple(sorted(os.sched_getaffinity(0)))
    return ()


def _move_to(cores: tuple[int, ...]) -> None:
    if cores and sys.platform == "linux":
        with suppress(OSError):
            os.sched_setaffinity(0, cores)


@lru_cache(maxsize=4)
def _pool(threads: int, cores: tuple[int, ...]) -> ThreadPoolExecutor:
    """Workers, which are kept between calls since starting threads takes as long as a small fit."""
    turns = itertools.count()

    def start() -> None:
        limit_this_thread()
        _this_thread.home = cores[next(turns) :: threads]

    return ThreadPoolExecutor(threads, thread_name_prefix="closefit", initializer=start)


def _run(work: Callable[[T], R], item: T, cores: tuple[int, ...]) -> R:
    """Does one item's work on any core, and then sends the worker back to wait on its home core.

    Linux can otherwise wake all workers on one core and leave them there. A worker is not pinned
    while it works, since any thread that it started would inherit the restriction.
    """
    _move_to(cores)
    try:
        return work(item)
    finally:
        _move_to(_this_thread.home)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], most: int = _MOST_THREADS
) -> Generator[R, None, None]:
    """`map` on at most `most` threads, with the results in order. Close it if it is left early."""
    items = iter(items)
    first = list(itertools.islice(items, 2))
    # A worker that waited for the pool could be waiting for itself.
    if len(first) < 2 or hasattr(_this_thread, "home"):
        yield from map(work, itertools.chain(first, items))
        return
    with serial_blas() as allowed:
        threads = min(allowed, most)
        cores = _cores()
        pool = _pool(threads, cores)
        running: deque[Future[R]] = deque()
        try:
            for item in itertools.chain(first, items):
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
    branches: dict[int, T] = {}  # the unfinished one on each level of the tree
    for count, part in enumerate(parts, 1):
        for level in itertools.count():
            if level in branches:
                part = merge(branches.pop(level), part)
            if count % _FAN_IN ** (level + 1) != 0:  # the branch is not full
                branches[level] = part
                break
    if not branches:
        return None
    return reduce(merge, (branches[level] for level in sorted(branches, reverse=True)))
