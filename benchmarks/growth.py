"""How each method grows with ten times the rows or the columns, and what a first call costs."""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import closefit as cf
from benchmarks.data import cloud, mixed, survey_plane
from benchmarks.harness import Row, process, row
from closefit.types import Floats


def _table(rows: int, width: int = 20) -> Floats:
    spreads = np.r_[9, 6, 4, np.ones(width - 4), 0.01]
    return np.tile(cloud(20_000, spreads), (rows // 20_000, 1))


def _with_gaps(rows: int, width: int = 20) -> Floats:
    table = _table(rows, width)
    table[np.random.default_rng(0).random(table.shape) < 0.01] = np.nan
    return table


def _ball(rows: int) -> Floats:
    points = np.random.default_rng(0).normal(size=(rows, 3))
    return points / np.linalg.norm(points, axis=1)[:, None] + 0.001 * points[::-1]


def _report(table: Floats) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cf.pca(table).report(Path(folder, "report.html"), table)


METHODS: dict[str, tuple[Callable[..., Floats], int, Callable[[Floats], object]]] = {
    "pca": (_table, 1_000_000, cf.pca),
    "relations": (_table, 1_000_000, cf.relations),
    "pcr": (_table, 200_000, lambda t: cf.pcr(t[:, 1:], t[:, 0])),
    "pls": (_table, 200_000, lambda t: cf.pls(t[:, 1:], t[:, 0])),
    "tls": (_table, 200_000, lambda t: cf.tls(t[:, 1:], t[:, 0])),
    "NeuralPCA": (_table, 200_000, lambda t: cf.NeuralPCA(3).update(t)),
    "transform": (_table, 1_000_000, lambda t: cf.pca(t[:1000], 3).transform(t)),
    "varimax": (_table, 20_000, lambda t: cf.pca(t).varimax()),
    "diagnose": (_table, 100_000, lambda t: cf.pca(t, 3).diagnose(t)),
    "imputing pca": (_with_gaps, 20_000, partial(cf.pca, missing="impute")),
    "robust pca": (_table, 100_000, partial(cf.pca, k=3, robust=True)),
    "report": (_table, 100_000, _report),
    "robust plane": (survey_plane, 200_000, partial(cf.fit_plane, robust=True)),
    "fit_sphere": (_ball, 200_000, cf.fit_sphere),
    "minimum_zone": (survey_plane, 100_000, partial(cf.minimum_zone, dim=2)),
    "local_planes": (survey_plane, 500_000, cf.local_planes),
    "york": (survey_plane, 20_000, lambda p: cf.york(p[:, 0], p[:, 2], 0.1, 0.1)),
    "passing_bablok": (survey_plane, 2000, lambda p: cf.passing_bablok(p[:, 0], p[:, 0] + p[:, 2])),
    "deming": (survey_plane, 200_000, lambda p: cf.deming(p[:, 0], p[:, 2])),
}


def tenfold(make: Callable[..., Floats], rows: int, method: Callable[[Floats], object]) -> Row:
    tables = [
        make(rows),
        make(10 * rows),
        *([] if make in (survey_plane, _ball) else [make(rows, 200)]),
    ]
    tools = {f"{len(d):,} × {d.shape[1]}": partial(method, d) for d in tables}
    return Row(tools, [], None, repeats=1)


for name, setup in METHODS.items():
    row(f"Growth: {name}")(partial(tenfold, *setup))


def first_call(call: str) -> Row:
    """Whole processes: with no compiled code on disk, and then with it."""
    cache = tempfile.TemporaryDirectory()
    os.environ["NUMBA_CACHE_DIR"] = cache.name
    script = f"import closefit as cf, numpy as np; X = np.random.rand(2_000_000, 3); {call}"
    run = partial(process, sys.executable, "-c", script)
    tools = {"the first, which compiles": run, "a later process": run}
    return Row(tools, [], None, repeats=1, slow=list(tools), clean_up=cache.cleanup)


def first_fit(rows: int, width: int) -> Row:
    """Whole processes, with no compiled code on disk."""
    cache = tempfile.TemporaryDirectory()
    os.environ["NUMBA_CACHE_DIR"] = cache.name
    data = f"import numpy as np; X = np.random.default_rng(0).random(({rows}, {width}));"
    scripts = {
        "closefit": "import closefit as cf; cf.pca(X).transform(X)",
        "scikit-learn": "from sklearn.decomposition import PCA; PCA().fit_transform(X)",
    }
    tools = {name: partial(process, sys.executable, "-c", data + s) for name, s in scripts.items()}
    return Row(tools, ["scikit-learn"], 1, repeats=2, clean_up=cache.cleanup)


for size in (1000, 3), (2_100_000, 3), (300_000, 100):
    row("First call: scores of {:,} × {}".format(*size))(partial(first_fit, *size))
row("First call: NeuralPCA")(partial(first_call, "cf.NeuralPCA(1).update(X[:1000])"))
row("First call: local_planes")(partial(first_call, "cf.local_planes(X[:1000])"))


@row("One Parquet file of 1 GB, 100 columns, one core")
def one_part() -> Row:
    """What a worker spends on its share of a large data set."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars as pl
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "part.parquet")
    pl.DataFrame(mixed(1_250_000, 100)).write_parquet(path)
    return Row({"closefit": lambda: cf.pca(path)}, [], None, repeats=1, clean_up=folder.cleanup)
