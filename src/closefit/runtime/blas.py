"""Holds BLAS to one thread while our own threads work, and restores what the user had set."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import repeat
from typing import Any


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


@cache
def lacks_wide_vectors() -> bool:
    """Whether BLAS runs its AVX2 code, as OpenBLAS does on a processor newer than itself."""
    libraries = _libraries(True) + _libraries(False)
    return any(each.info().get("architecture") in ("Haswell", "Zen") for each in libraries)


def _threads_asked_for() -> int:
    """The user's limit, where no BLAS can be asked for it, as with Apple's Accelerate."""
    names = "OMP_NUM", "VECLIB_MAXIMUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM"
    texts = (os.environ.get(f"{name}_THREADS", "").partition(",")[0].strip() for name in names)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *(int(text) for text in texts if text.isdecimal() and int(text))])


def _set_threads(libraries: list[Any], counts: Iterable[int]) -> None:
    for library, count in zip(libraries, counts, strict=False):
        # OpenBLAS would obey only the thread that set it last, and any thread may be the last out.
        let_go = getattr(library, "clear_controlling_thread", lambda force: None)
        let_go(force=True)
        library.set_num_threads(count)
        let_go(force=True)


def limit_this_thread() -> None:
    """One BLAS thread, in the libraries where each thread has its own limit."""
    _set_threads(_libraries(True), repeat(1))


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
        limit_this_thread()
        with self._lock:
            if not self._holders:
                self._shared = [library.num_threads for library in _libraries(False)]
                _set_threads(_libraries(False), repeat(1))
                self._allowed = min(own + self._shared, default=0) or _threads_asked_for()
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
