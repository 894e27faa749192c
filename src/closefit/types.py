"""Names for the kinds of value that pass between the layers."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

Array: TypeAlias = Any
"""A NumPy array, or the array of another library that stays on its device."""

Data: TypeAlias = Any
"""Whatever a user may hold rows in; `sources.open_source` lists the kinds."""

Columns: TypeAlias = str | int | Sequence[str | int] | None
"""Columns by name, or by position counting from 0."""

FilePath: TypeAlias = str | os.PathLike[str]

T = TypeVar("T")

EPSILON = float(np.finfo(np.float64).eps)
