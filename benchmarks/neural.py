"""One pass of a Hebbian network."""

import sys

import numpy as np

import closefit as cf
from benchmarks.data import angle, cloud
from benchmarks.harness import Row, process, row


@row("Learning 10 components, 500k × 100")
def one_pass() -> Row:
    from sklearn.decomposition import IncrementalPCA

    data = cloud(500_000, np.arange(1, 101) ** -0.5)
    truth = cf.pca(data, 10).components
    tools = {
        "closefit": lambda: cf.NeuralPCA(10).update(data).model().components,
        "closefit, fit": lambda: cf.NeuralPCA(10).fit(data).model().components,
        "IncrementalPCA": lambda: IncrementalPCA(10).fit(data).components_,
    }
    return Row(
        tools,
        ["IncrementalPCA"],
        10,
        lambda found: f"{np.degrees(angle(found, truth)):.2g}°",
        repeats=3,
    )


@row("Learning 10 components of 100,000 columns")
def very_wide() -> Row:
    script = (
        "import closefit as cf, numpy as np; rng = np.random.default_rng(0);"
        "cf.NeuralPCA(10).update(rng.random((20, 100_000)) for _ in range(50)).model()"
    )
    return Row(
        {"closefit, whole process, 1,000 rows": lambda: process(sys.executable, "-c", script)},
        [],
        None,
        repeats=1,
    )
