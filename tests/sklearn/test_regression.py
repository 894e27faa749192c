import pickle

import pytest
from numpy.testing import assert_allclose
from sklearn import cross_decomposition, decomposition, linear_model, pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from closefit.sklearn import PCR, PLSRegression


@parametrize_with_checks([PCR(None), PLSRegression(1)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(40,), (40, 2)])
def test_they_predict_as_scikit_learn_does(rng, shape):
    X = rng.normal(size=(40, 6)) * rng.uniform(1, 9, 6)
    y = (X[:, :2] * [1, 100] + rng.normal(size=(40, 2)))[:, : len(shape)].reshape(shape)
    theirs = cross_decomposition.PLSRegression(3, tol=1e-28, max_iter=9999).fit(X, y)
    ours = pickle.loads(pickle.dumps(PLSRegression(3).fit(X, y)))
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-8)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8)
    steps = pipeline.make_pipeline(decomposition.PCA(3), linear_model.LinearRegression())
    assert_allclose(PCR(3).fit(X, y).predict(X), steps.fit(X, y).predict(X))
