import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from statsmodels.multivariate.pca import PCA as StatsmodelsPCA

import closefit as cf
from tests.helpers import assert_same_model, planted


def hidden(rng, rows):
    return np.where(rng.random(rows.shape) < 0.1, np.nan, rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("count", [40, 178])
@pytest.mark.parametrize("k", [2, 3])
def test_imputation_errs_no_more_than_statsmodels(rng, count, k):
    rows = rng.permutation(load_wine().data)[:count]
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    gappy = hidden(rng, rows)
    model = cf.pca(gappy, k, missing="impute")
    ours, theirs = model.impute(gappy), StatsmodelsPCA(gappy, k, missing="fill-em")._adjusted_data
    assert np.square(ours - rows).sum() <= np.square(theirs - rows).sum()
    assert (model.n, model.imputed, model.converged) == (count, np.isnan(gappy).sum(), True)
    assert_array_equal(ours[~np.isnan(gappy)], rows[~np.isnan(gappy)])
    assert_allclose(model.transform(gappy), model.transform(ours), atol=1e-10)


@pytest.mark.parametrize("scale", [False, True])
def test_imputation_keeps_a_thin_direction_thin(rng, scale):
    rows = planted(rng, 400, [5, 4, 3, 2, 1, 0.01], mean=100)[0]
    gappy = hidden(rng, rows)
    model, truth = cf.pca(gappy, missing="impute", scale=scale), cf.pca(rows, scale=scale)
    assert_allclose(model.variances, truth.variances, rtol=0.2)
    assert 'missing="impute"' in repr(cf.pca(gappy))
    assert_same_model(cf.pca(iter(np.split(gappy, 4)), missing="impute", scale=scale), model, 1e-8)
    assert_same_model(cf.pca(rows, missing="impute", scale=scale), truth)


def test_imputation_of_wide_rows_and_constant_columns(rng):
    rows = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 200)) + rng.normal(0, 0.05, (30, 200))
    rows[:, 0] = 0.1
    gappy = hidden(rng, rows)
    for k in 2, "auto":
        filled = cf.pca(gappy, k, missing="impute").impute(gappy)
        assert np.abs(filled - rows).max() < 0.3
        assert (filled[:, 0] == 0.1).all()
    with pytest.raises(cf.ClosefitError, match='"x2" has no value'):
        cf.pca([[1, np.nan], [2, np.nan]], missing="impute")


@pytest.mark.parametrize("count", [8, 20])
def test_a_k_of_all_columns_imputes_as_no_k_does(rng, count):
    incomplete = hidden(rng, planted(rng, count, [5, 3, 0.1, 0.1, 0.1])[0])
    assert_same_model(cf.pca(incomplete, 5, missing="impute"), cf.pca(incomplete, missing="impute"))
