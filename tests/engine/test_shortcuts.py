"""The quick ways give what the plain ones do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import closefit as cf
from closefit.engine.leading import leading_svd
from closefit.sklearn import PCA
from tests.helpers import by_svd, planted


@pytest.mark.parametrize("tied", [1, 2, 5])
@pytest.mark.parametrize("power", [0.02, 1, 4])
def test_leading_components_miss_no_tie(rng, tied, power):
    values = np.r_[2, np.ones(tied), np.arange(2, 601 - tied) ** -float(power)]
    axes = np.linalg.qr(rng.normal(size=(600, 600)))[0]
    gram = axes * values @ axes.T
    singular, vectors = leading_svd(gram, 8, 1e-12)
    assert_allclose(singular**2, values[:8], rtol=1e-11)
    assert_allclose(vectors @ gram, vectors * values[:8, None], atol=1e-11)


@pytest.mark.parametrize("shape", [(900, 400), (400, 900)])
@pytest.mark.parametrize("rank", [50, 400])
def test_dropped_variances_come_when_they_are_read(rng, shape, rank):
    rows = (
        rng.normal(size=(shape[0], rank))
        / np.arange(1, rank + 1)
        @ rng.normal(size=(rank, shape[1]))
    )
    whole = cf.pca(rows)
    for data in rows, iter([rows]):
        model = pickle.loads(pickle.dumps(cf.pca(data, 4)))
        assert model.rank == whole.rank
        assert_allclose(model.all_variances, whole.variances, atol=1e-13 * whole.variances[0])
    assert not cf.pca(rows, 4).dropped_variances.flags.writeable


@pytest.mark.parametrize(("k", "last"), [(5, 1e-3), (60, 1e-24), (None, 1e-3)])
def test_wide_batches(rng, k, last):
    rows = planted(rng, 2000, np.geomspace(1, last, 300))[0]
    rows[1000:] += rng.normal(size=300) / 10
    model = PCA(k)
    for i, batch in enumerate(np.split(rows, 20)):
        model = pickle.loads(pickle.dumps(model)) if i == 9 else model
        model.partial_fit(batch)
    assert model.n_samples_seen_ == 2000
    assert_allclose(model.explained_variance_, by_svd(rows)[0][:k], rtol=1e-9)


@pytest.mark.parametrize("shape", [(30, 5), (20, 19), (15, 40)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("odd", [1, 1e5])
def test_leaving_one_out_is_refitting(rng, shape, intercept, odd):
    X, weights = (
        rng.normal(size=shape) * np.geomspace(1, 0.01, shape[1]),
        rng.uniform(1, 2, shape[0]),
    )
    y = X[:, 0] + rng.normal(0, 0.1, len(X))
    X[0] *= odd
    found = cf.pcr(X, y, weights=weights, intercept=intercept).cv_rmse
    for k in 1, 3, len(found) - 1:
        errors = []
        for i, rest in enumerate(~np.eye(len(X), dtype=bool)):
            fitted = cf.pcr(X[rest], y[rest], k, weights=weights[rest], intercept=intercept)
            errors.append(fitted.predict(X[i]) - y[i])
        assert_allclose(found[k] ** 2, np.average(np.square(errors), weights=weights), rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_leaving_one_out_beside_indicators(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(40, 2)), np.eye(10)[rng.permutation(np.arange(41) // 4 % 10)[:40]]]
    y, design = X[:, 0] + rng.normal(size=40), X - X.mean(axis=0)
    hat = design @ np.linalg.pinv(design, rtol=1e-9) + 1 / 40
    errors = (y - hat @ y) / (1 - hat.diagonal())
    assert_allclose(cf.pcr(X, y).cv_rmse[-1] ** 2, np.mean(errors**2), rtol=1e-9)
