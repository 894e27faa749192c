"""Work on several cores, with results that do not depend on how many there are."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache, reduce
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_FAN_IN = 8


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  The controller sees only libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any call needs that. The setting is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._threads = 1
        self._limit = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Yields the number of threads that the user's limits allow."""
        with self._lock:
            if not self._holders:
                allowed = [library["num_threads"] for library in _blas().info()]
                self._threads = min(allowed, default=os.cpu_count() or 1)
                self._limit.enter_context(_blas().limit(limits=1))
            self._holders += 1
        try:
            yield self._threads
        finally:
            with self._lock:
                self._holders = max(self._holders - 1, 0)
                if not self._holders:
                    self._limit.close()

    def forget_holders(self) -> None:
        """The threads that held the limit do not exist in a forked child."""
        self._lock, self._holders = threading.Lock(), 0
        self._limit.close()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_holders)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on threads, in order, reading only a few items ahead."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    with serial_blas() as threads, ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in chain(first, items):
            running.append(pool.submit(copy_context().run, work, item))
            if len(running) > threads + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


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
