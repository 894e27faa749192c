"""Dask arrays, and arrays on a GPU where there is one."""

from importlib.util import find_spec

import numpy as np

import closefit as cf
from benchmarks.data import digits, mixed, reference_squares
from benchmarks.harness import Row, row


def on_dask(solver: str, target: float) -> Row:
    """Forty chunks in memory, on Dask's threads."""
    import dask.array
    from dask_ml.decomposition import PCA

    base = mixed(20_000, 100)
    truth = reference_squares(base) * 200 / (4_000_000 - 1)
    data = dask.array.from_array(np.tile(base, (200, 1)), (100_000, 100), name=False).persist()
    peer = f"dask-ml, {solver}"
    tools = {
        "closefit": lambda: cf.pca(data, 10).variances,
        peer: lambda: PCA(10, svd_solver=solver).fit(data).explained_variance_,
    }
    return Row(tools, [peer], target, lambda found: digits(found, truth), repeats=3, slow=[peer])


row("Dask, 4M × 100, k = 10, exact peer")(lambda: on_dask("full", 10))
row("Dask, 4M × 100, k = 10, default peer")(lambda: on_dask("auto", 3))


@row("GPU, 10M × 768 float32, k = 64")
def on_gpu() -> Row:
    """Needs 80 GB of device memory. The SVD gets a tenth of the rows, since it copies them."""
    if not find_spec("torch"):
        return Row({}, [], None)
    import torch

    if not torch.cuda.is_available():
        return Row({}, [], None)
    spreads = torch.arange(1, 769, device="cuda") ** -0.5
    data = torch.randn(10_000_000, 768, device="cuda").mul_(spreads).add_(3)
    tools = {
        "closefit": lambda: cf.pca(data, 64),
        "X.T @ X": lambda: (data.T @ data).cpu(),
        "torch.pca_lowrank": lambda: torch.pca_lowrank(data, 64)[1].cpu(),
        "torch.linalg.svd, 1M rows": lambda: torch.linalg.svd(
            data[:1_000_000], full_matrices=False
        )[1].cpu(),
    }
    return Row(tools, ["X.T @ X"], 0.67, repeats=2)
