"""Numba compiles kernels for the user's processor. Small jobs never import this.

Kernels are handed the arrays that they work in, and use no array expression: both would take
Numba several times as long to compile as the loops do.
"""

import pathlib
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from closefit.types import Floats
from closefit.version import __version__

F = TypeVar("F", bound=Callable[..., Any])

LINE = 8
"""The float64 values in a cache line."""
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def given(dimensions: int, dtype: str = "float64") -> Any:
    """The type of an array of any layout that is only read, so that one build serves all."""
    return numba.types.Array(getattr(numba, dtype), dimensions, "A", readonly=True)


def held(dimensions: int, *, readonly: bool = False) -> Any:
    """The type of a float64 array whose rows are contiguous."""
    return numba.types.Array(numba.float64, dimensions, "C", readonly=readonly)


@cache
def _edition(module: str) -> str:
    """Names a kernel's cache, since Numba goes only by the date and size of the kernel's file."""
    sources = pathlib.Path(module), *sorted(pathlib.Path(__file__).parent.glob("*.py"))
    contents = b"".join(path.read_bytes() for path in sources if path.is_file())
    return f"{zlib.crc32(__version__.encode() + contents):08x}"


def kernel(*arguments: Any) -> Callable[[F], F]:
    """Compiles a function that releases the GIL, once per machine if there is a cache folder."""

    def compile_(function: F) -> F:
        function.__qualname__ += f"_{_edition(function.__code__.co_filename)}"
        options = _OPTIONS | {"nogil": True}
        signatures = [[arguments]] if arguments else []
        try:
            return cast(F, numba.njit(*signatures, cache=True, **options)(function))
        except RuntimeError:  # no folder can be written to
            return cast(F, numba.njit(*signatures, **options)(function))

    return compile_


def inner(function: F) -> F:
    """Lets kernels call a function. It is compiled into them, with no way in from Python."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def fusing(function: F) -> F:
    """`inner` for a function in which a product and a sum may be rounded as one."""
    return cast(F, register_jitable(fastmath={"contract"}, **_OPTIONS)(function))


def aligned(rows: int, columns: int, multiple: int = LINE) -> Floats:
    """Zeros whose rows start on cache lines, with the columns made up to a multiple."""
    stride = -(-columns // multiple) * multiple
    room = np.zeros(rows * stride + LINE)
    skip = -room.__array_interface__["data"][0] // room.itemsize % LINE
    return room[skip : skip + rows * stride].reshape(rows, stride)
