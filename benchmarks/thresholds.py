"""Each threshold in `engine/tuning.py` against its absence, on work that it decides."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import sparse

import closefit as cf
from benchmarks.data import cloud
from benchmarks.harness import Row, row
from closefit.engine import tuning


def table(rows: int, width: int, k: int | None = None, last: float = 0.1) -> Callable[[], Any]:
    base = cloud(min(rows, 5000), np.geomspace(1, last, width))
    return partial(cf.pca, np.tile(base, (rows // len(base), 1)), k)


def stream(rows: int, width: int) -> Callable[[], Any]:
    data = cloud(rows, np.ones(width))
    return lambda: cf.pca(iter([data]))


def counts(rows: int, width: int, density: float, k: int) -> Callable[[], Any]:
    return partial(cf.pca, sparse.random_array((rows, width), density=density, rng=0).tocsr(), k)


# The threshold, its value when absent, the work, and how often to time it.
TRIALS: list[tuple[str, Any, str, Callable[[], Callable[[], Any]], int]] = [
    ("SMALL_VALUES", 0, "a stream of 200 × 5", lambda: stream(200, 5), 300),
    ("TINY_VALUES", 0, "50 × 3", lambda: table(50, 3), 3000),
    ("COMPILED_VALUES", math.inf, "5M × 3", lambda: table(5_000_000, 3), 9),
    ("READING_VALUES", math.inf, "5M × 5", lambda: table(5_000_000, 5, last=1e-3), 9),
    ("READING_WIDTH", math.inf, "50k × 200", lambda: table(50_000, 200), 9),
    ("TILE_VALUES", 2**30, "100k × 5, extreme", lambda: table(100_000, 5, last=1e-13), 20),
    ("JACOBI_WIDTH", math.inf, "10 × 100", lambda: table(10, 100), 9),
    ("DUAL_WIDTH", 0, "10 × 30", lambda: table(10, 30), 300),
    ("KERNEL_WIDTH", math.inf, "20k × 2,000", lambda: table(20_000, 2000, 10), 3),
    ("PILOT_WIDTH", math.inf, "10k × 600", lambda: table(10_000, 600, 10), 5),
    ("FEW_VECTORS_WIDTH", math.inf, "2,000 × 1,000", lambda: table(2000, 1000, 10), 5),
    ("SERIAL_WIDTHS", (), "1,000 × 300", lambda: table(1000, 300, last=1e-4), 9),
    ("THREADED_WIDTH", math.inf, "20k × 2,500", lambda: table(20_000, 2500), 2),
    ("TRIVIAL_OPERATIONS", 0, "sparse 3k × 1k", lambda: counts(3000, 1000, 0.01, 20), 3),
    ("MODEST_BYTES", 0, "5,000 × 1,500", lambda: table(5000, 1500, 100), 3),
]


def trial(name: str, absent: Any, make: Callable[[], Callable[[], Any]], repeats: int) -> Row:
    work = make()

    def under(value: Any) -> None:
        with patch.object(tuning, name, value):
            work()

    tools = {"with it": partial(under, getattr(tuning, name)), "without": partial(under, absent)}
    return Row(tools, [], None, repeats=repeats)


for name, absent, size, make, repeats in TRIALS:
    row(f"Threshold {name}, {size}")(partial(trial, name, absent, make, repeats))
