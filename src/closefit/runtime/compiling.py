"""Numba compiles kernels for the user's processor, and is loaded when the first is called.

Kernels are handed the arrays that they work in, and use no array expression: both would take
Numba several times as long to compile as the loops do.
"""

import pathlib
import threading
import zlib
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, TypeVar

from closefit.version import __version__

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


_inner: list[tuple[Callable[..., Any], dict[str, Any]]] = []
"""The functions that kernels may call, until Numba has been told of them."""
_compiling = threading.Lock()


class ArrayType(NamedTuple):
    dtype: str
    dimensions: int
    layout: str
    readonly: bool


def given(dimensions: int, dtype: str = "float64") -> ArrayType:
    """The type of an array of any layout that is only read, so that one build serves all."""
    return ArrayType(dtype, dimensions, "A", True)


def held(dimensions: int, *, readonly: bool = False) -> ArrayType:
    """The type of a float64 array whose rows are contiguous."""
    return ArrayType("float64", dimensions, "C", readonly)


@cache
def _edition(module: str) -> str:
    """Names a kernel's cache, since Numba goes only by the date and size of the kernel's file."""
    sources = pathlib.Path(module), *sorted(pathlib.Path(__file__).parent.glob("*.py"))
    contents = b"".join(path.read_bytes() for path in sources if path.is_file())
    return f"{zlib.crc32(__version__.encode() + contents):08x}"


class Kernel:
    """A function that releases the GIL, compiled once per machine if there is a cache folder."""

    def __init__(self, function: Callable[..., Any], types: tuple[ArrayType | str, ...]) -> None:
        self.interpreted, self.types = function, types

    def __call__(self, *arguments: Any) -> Any:
        with _compiling:
            compiled = self.compiled
        return compiled(*arguments)

    @cached_property
    def compiled(self) -> Any:
        import numba
        from numba.extending import register_jitable

        def known(kind: ArrayType | str) -> Any:
            if isinstance(kind, str):
                return getattr(numba, kind)
            return numba.types.Array(known(kind.dtype), kind.dimensions, kind.layout, kind.readonly)

        while _inner:
            function, options = _inner.pop()
            register_jitable(**_OPTIONS, **options)(function)
        function = self.interpreted
        function.__qualname__ += f"_{_edition(function.__code__.co_filename)}"
        signatures = [[tuple(map(known, self.types))]] if self.types else []
        try:
            return numba.njit(*signatures, cache=True, nogil=True, **_OPTIONS)(function)
        except RuntimeError:  # no folder can be written to
            return numba.njit(*signatures, nogil=True, **_OPTIONS)(function)


def kernel(*types: ArrayType | str) -> Callable[[Callable[..., Any]], Kernel]:
    """Makes a function a `Kernel`, for arguments of these types or of any."""
    return partial(Kernel, types=types)


def inner(function: F) -> F:
    """Lets kernels call a function, which is compiled into them."""
    _inner.append((function, {}))
    return function


def fusing(function: F) -> F:
    """`inner` for a function in which a product and a sum may be rounded as one."""
    _inner.append((function, {"fastmath": {"contract"}}))
    return function
