"""Diagnosis, gaps and robust fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from statsmodels.multivariate.pca import PCA as StatsmodelsPCA
from threadpoolctl import threadpool_limits

import closefit as cf
from tests.helpers import PENGUINS, angle, assert_same_model, planted, reference


@pytest.mark.parametrize("alpha", [0.01, 0.05])
@pytest.mark.parametrize(("count", "k"), [(1000, 3), (150, 3), (1000, 11), (1000, 12)])
@pytest.mark.parametrize("training", [False, True])
def test_false_alarms_are_as_stated(rng, alpha, count, k, training):
    rates, spreads = [], np.r_[9, 6, 4, np.geomspace(1, 0.3, 9)]
    for _ in range(20_000 // count):
        rows, fresh = rng.normal(size=(2, count, 12)) * spreads
        rates.append(
            cf.pca(rows, k)
            .diagnose(rows if training else fresh, alpha, training=training)
            .outliers.mean()
        )
    assert abs(np.mean(rates) / alpha - 1) < 1 / 3


def test_limits_where_only_leading_components_are_known(rng):
    rows = rng.normal(size=(20_000, 60)) / np.sqrt(np.arange(1, 61))
    assert abs(cf.NeuralPCA(4).fit(rows).model().diagnose(rows).outliers.mean() / 0.01 - 1) < 1 / 3


def test_a_point_off_the_plane_has_the_largest_q_and_its_column_the_blame(rng):
    rows = planted(rng, 300, [9, 5, 3, *[0.1] * 5])[0]
    model = cf.pca(rows, 3)
    rows[7] = 10 * model.dropped_components[0]
    rows[9, 5] += 4
    found = model.diagnose(rows)
    assert (found.q.argmax(), next(iter(found.blamed(9)))) == (7, "x6")
    assert found.outliers[[7, 9]].all()
    assert_allclose(found.contributions.sum(axis=1), 1)
    assert "x6" in repr(found)


def test_an_exact_relation_flags_only_its_breach(rng):
    rows = rng.integers(0, 99, (200, 2)) @ [[1, 0, 1], [0, 1, 1]] + 1e6
    found = cf.pca(rows).diagnose(np.vstack([rows, rows[0] + [0, 0, 1e-3], [np.nan] * 3]))
    assert np.flatnonzero(found.outliers).tolist() == [200]


@pytest.mark.parametrize("name", ["d00", "d00_te", "d01_te", "d04_te", "d05_te", "d11_te"])
def test_tennessee_eastman(name):
    model = cf.pca(reference("monitoring/tep_d00.csv")[0], 11, scale=True)
    path, expected = reference(f"monitoring/tep_{name}.csv")
    found = model.diagnose(path, alpha=0.02)
    assert_allclose([found.t2, found.q], [expected["t2"], expected["q"]], rtol=1e-9)
    assert_allclose(
        [found.t2_limit, found.q_limit], [expected["limits_99"][s] for s in ("t2", "q")], rtol=1e-9
    )


def test_check_lists_rows_and_sets_the_status(closefit, tmp_path):
    frame = pd.read_csv(PENGUINS)[:40]
    closefit("pca", PENGUINS, "-k", 2, "--scale", "--save", tmp_path / "model")
    frame.to_csv(tmp_path / "new.csv", index=False)
    assert (
        "0 of 40"
        in closefit("check", tmp_path / "model", tmp_path / "new.csv", "--alpha", 1e-4).out
    )
    frame.loc[11, "flipper_length_mm"] = 260
    frame.to_csv(tmp_path / "new.csv", index=False)
    arguments = ["check", tmp_path / "model", tmp_path / "new.csv", "--alpha", 1e-4]
    assert "flipper_length_mm" in closefit(*arguments, status=1).out
    assert [row["row"] for row in closefit(*arguments, "--json", status=1).json()["outliers"]] == [
        12
    ]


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


@pytest.mark.parametrize("shape", [(200, 6), (50, 300), (5000, 4)])
@pytest.mark.parametrize("scale", [False, True])
def test_robust_components_ignore_a_third_of_the_rows(rng, shape, scale):
    axes = np.linalg.qr(rng.normal(size=(shape[1], 3)))[0].T
    rows = rng.normal(size=(shape[0], 2)) * [6, 4] @ axes[:2] + rng.normal(0, 0.1, shape)
    bad = np.arange(shape[0]) % 3 == 0
    rows[bad] += 25 * axes[2] + 10 * axes[0]
    model = cf.pca(rows, 2, robust=True, scale=scale)
    assert not model.inliers[bad].any()
    assert model.inliers[~bad].mean() > 0.95
    assert model.diagnose(rows).outliers[bad].all()
    assert angle(model.components, cf.pca(rows[~bad], 2, scale=scale).components) < 0.1
    with threadpool_limits(1):
        assert_array_equal(cf.pca(rows, 2, robust=True, scale=scale).components, model.components)


@pytest.mark.parametrize("k", [2, None])
def test_hawkins_bradu_kass(k):
    path, _ = reference("outliers/hbk.csv")
    assert np.flatnonzero(cf.pca(path, k, robust=True).diagnose(path).outliers).tolist() == list(
        range(14)
    )
    assert np.flatnonzero(cf.pca(path, 2).diagnose(path).outliers).tolist() == [10, 11, 12, 13]


def test_giant_stars():
    path, expected = reference("outliers/stars_cyg.csv")
    found = cf.pca(path, 1, robust=True).diagnose(path).outliers
    assert (
        set(expected["known_outlier_rows"])
        <= set(np.flatnonzero(found) + 1)
        <= {7, 9, 11, 14, 20, 30, 34}
    )
