"""Seeded shapes of every kind against scikit-learn's default, as warm calls."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import closefit as cf
from benchmarks.harness import TABLES
from closefit.types import Floats

CALLS = "fit", "transform", "inverse_transform", "fit_transform"
_SIZES = {  # the least and the most of the rows, and of the columns
    "small": ((100, 3000), (3, 100)),
    "middling": ((3000, 200_000), (5, 300)),
    "long": ((300_000, 10_000_000), (3, 60)),
    "broad": ((5000, 60_000), (300, 4000)),
    "square": ((200, 2500), None),
    "wide": ((100, 1500), (1500, 4000)),
}
_MOST_VALUES, _MOST_OPERATIONS = 6e7, 3e10


class Shape(NamedTuple):
    rows: int
    width: int
    dtype: str
    k: int | None
    steep: bool

    def __str__(self) -> str:
        wanted, spectrum = f"k = {self.k}" if self.k else "all", "steep" if self.steep else "gentle"
        return f"{self.rows:,} × {self.width:,} {self.dtype}, {wanted}, {spectrum}"

    def table(self) -> Floats:
        """Deviations that fall as 1/√j, or if steep by 1,000 in all, about a mean of several."""
        rng, rank = np.random.default_rng(self[:2]), min(self[:2])
        spreads = np.geomspace(1, 1e-3, rank) if self.steep else np.arange(1, rank + 1) ** -0.5
        axes = np.linalg.qr(rng.standard_normal((self.width, rank)))[0].T * spreads[:, None]
        rows = rng.standard_normal((self.rows, rank)) @ axes + rng.uniform(2, 9, self.width)
        return rows.astype(self.dtype)


CORNERS = [
    Shape(100, 3, "float64", None, False),
    Shape(1797, 64, "float64", 10, False),
    Shape(10_000, 50, "float64", None, False),
    Shape(1100, 1000, "float64", None, False),
    Shape(60_000, 784, "float32", 50, False),
    Shape(10_000_000, 3, "float64", 2, True),
    Shape(100, 4000, "float32", None, False),
    Shape(8000, 4000, "float32", 20, False),
]


def shapes(seed: int) -> Iterator[Shape]:
    """For each size: both precisions, a few components and all, and both spectra."""
    rng = np.random.default_rng(seed)

    def between(least: float, most: float) -> int:
        return int(float(f"{np.exp(rng.uniform(np.log(least), np.log(most))):.2g}"))

    kinds = product(_SIZES.values(), ["float64", "float32"], [True, False], [False, True])
    for (lengths, widths), dtype, few, steep in kinds:
        while True:
            rows = between(*lengths)
            width = between(*(widths or (0.7 * rows, 1.1 * rows)))
            values, rank = rows * width, min(rows, width)
            if values <= _MOST_VALUES and (few or values * rank <= _MOST_OPERATIONS):
                break
        k = between(2, np.clip(rank / 4, 2, 100)) if few else None
        yield Shape(rows, width, dtype, k, steep)


def seconds(call: Callable[[], object]) -> float:
    """The best of at least two calls after a first one, and of more where they are quick."""
    time.sleep(0.12)  # lets the last tool's threads stop spinning
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.15:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def ratios(shape: Shape) -> Floats:
    """scikit-learn's time over that of `cf.pca` and of the drop-in, for each of the calls."""
    from sklearn import decomposition

    from closefit import sklearn

    rows, k = shape.table(), shape.k
    model = cf.pca(rows, k)
    scores = model.transform(rows).astype(shape.dtype)

    def calls_of(kind: type) -> list[Callable[[], object]]:
        fitted = kind(k).fit(rows)
        both_ways = partial(fitted.transform, rows), partial(fitted.inverse_transform, scores)
        return [lambda: kind(k).fit(rows), *both_ways, lambda: kind(k).fit_transform(rows)]

    own = [
        partial(cf.pca, rows, k),
        partial(model.transform, rows),
        partial(model.reconstruct, scores),
        lambda: cf.pca(rows, k).transform(rows),
    ]
    tools = zip(calls_of(decomposition.PCA), own, calls_of(sklearn.PCA), strict=True)
    times = np.array([list(map(seconds, three)) for three in tools])
    return times[:, :1] / times[:, 1:]


def show(grid: list[Shape]) -> None:
    def line(title: object, pairs: Floats) -> None:
        print(f"| {title} |", *(f"{a:.2f}, {b:.2f} |" for a, b in pairs), flush=True)

    print("\n| Shape |", *(f"`{call}` |" for call in CALLS))
    print("|---|" + "--:|" * len(CALLS))
    found = []
    for shape in grid:
        found.append(ratios(shape))
        line(shape, found[-1])
    line(f"The worst of {len(grid)}", np.min(found, axis=0))
    line("Geometric mean", np.exp(np.log(found).mean(axis=0)))


TABLES["Grid"] = lambda: show([*CORNERS, *shapes(0)])
TABLES["Second grid"] = lambda: show(list(shapes(4)))
