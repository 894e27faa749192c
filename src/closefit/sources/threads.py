"""Work on several cores, with results that do not depend on how many there are."""

import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import copy_context
from functools import cache, reduce
from itertools import chain, islice, repeat
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_FAN_IN = 8
_turns = itertools.count()


@cache
def _libraries(per_thread: bool) -> list[Any]:
    """The BLAS libraries whose thread limit is each thread's own, or else the whole process's."""
    import scipy.linalg  # noqa: F401  The controller sees only libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread
        == (library.internal_api == "mkl" or library.info().get("threading_layer") == "openmp")
    ]


def _set_threads(libraries: list[Any], counts: Iterable[int]) -> None:
    for library, count in zip(libraries, counts, strict=False):
        # OpenBLAS would obey only the thread that set it last, and any thread may be the last out.
        let_go = getattr(library, "clear_controlling_thread", lambda force: None)
        let_go(force=True)
        library.set_num_threads(count)
        let_go(force=True)


class _SerialBlas:
    """Holds BLAS to one thread for as long as any call needs that."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._shared: list[int] = []
        self._allowed = 1

    @contextmanager
    def __call__(self) -> Iterator[int]:
        """Yields the number of threads that the user's limits allow."""
        own = [library.num_threads for library in _libraries(True)]
        _set_threads(_libraries(True), repeat(1))
        with self._lock:
            if not self._holders:
                self._shared = [library.num_threads for library in _libraries(False)]
                _set_threads(_libraries(False), repeat(1))
                self._allowed = min(own + self._shared, default=os.cpu_count() or 1)
            self._holders += 1
        try:
            yield self._allowed
        finally:
            _set_threads(_libraries(True), own)
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    _set_threads(_libraries(False), self._shared)

    def forget_holders(self) -> None:
        """The threads that held the limit do not exist in a forked child."""
        if self._holders:
            _set_threads(_libraries(False), self._shared)
        self._lock, self._holders = threading.Lock(), 0


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_holders)


def _start_worker() -> None:
    _set_threads(_libraries(True), repeat(1))
    if sys.platform == "linux":
        # New threads can share one core for longer than a fit takes, so each is moved once.
        with suppress(OSError):
            cores = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, {cores[next(_turns) % len(cores)]})
            os.sched_setaffinity(0, cores)


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], most: int = 256, ahead: int = 1
) -> Generator[R, None, None]:
    """`map` on at `most` so many threads, in order. Close it if it is left early.

    `ahead` items wait beside those being worked on.
    """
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
            if len(running) > threads + ahead:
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


def blas_for(width: int) -> AbstractContextManager[object]:
    """One BLAS thread for work on width × width matrices, unless they are tiny or large.

    NumPy and SciPy each have a pool of threads, and on middling matrices the two only fight.
    """
    return serial_blas() if 16 < width <= 512 else nullcontext()
