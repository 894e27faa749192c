"""Loops that Numba compiles for the user's processor. Small jobs never import them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from closefit.types import Floats

F = TypeVar("F", bound=Callable[..., Any])

VECTORISE = {"reassoc", "contract"}
"""Lets sums be reordered into vector lanes, and still carries NaN and infinity through."""


def given(dimensions: int, dtype: str = "float64") -> Any:
    """The type of an array of any layout that is only read, so that one build serves all."""
    return numba.types.Array(getattr(numba, dtype), dimensions, "A", readonly=True)


def held(dimensions: int, *, readonly: bool = False) -> Any:
    """The type of a float64 array whose rows are contiguous."""
    return numba.types.Array(numba.float64, dimensions, "C", readonly=readonly)


def kernel(*arguments: Any, fastmath: set[str] | bool = False) -> Callable[[F], F]:
    """Compiles a function that releases the GIL, once per machine if there is a cache folder."""

    def compile_(function: F) -> F:
        options = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
        signatures = [[arguments]] if arguments else []
        try:
            return cast(F, numba.njit(*signatures, cache=True, **options)(function))
        except RuntimeError:  # no folder can be written to
            return cast(F, numba.njit(*signatures, **options)(function))

    return compile_


@kernel()
def aligned(rows: int, columns: int) -> Floats:
    """Zeros whose rows start on cache lines, and so have up to seven more columns."""
    stride = (columns + 7) // 8 * 8
    room = np.zeros(rows * stride + 8)
    skip = -np.int64(room.ctypes.data) % 64 // 8
    return room[skip : skip + rows * stride].reshape((rows, stride))
