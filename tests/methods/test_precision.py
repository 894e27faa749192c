"""Results for each row have the rows' precision, and an offset costs them no digits."""

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import closefit as cf
from closefit.sklearn import PCA


@pytest.fixture(params=[300, 90_000])
def rows(rng, request):
    return (rng.normal(size=(request.param, 3)) * [9, 3, 0.5] + 3e4).astype(np.float32)


def test_float32_gives_float32(rows):
    exact, y = rows.astype(float), rows[:, 0] - rows[:, 1]
    model, plane, fitted = cf.pca(rows, 2), cf.fit_plane(rows), cf.pcr(rows, y + np.sin(y), 3)
    for call in model.transform, plane.distance, plane.deviation, fitted.predict:
        assert call(rows).dtype == call(exact, dtype="float32").dtype == np.float32
        assert_allclose(call(rows), call(exact), atol=2e-5)
        assert_allclose(call(rows, dtype=float), call(exact), atol=1e-13)
    for call in model.denoised, plane.project:
        assert call(rows).dtype == np.float32
        assert_allclose(call(rows), call(exact), rtol=1.2e-7)
    assert_allclose(PCA(2).fit_transform(rows), model.transform(exact), atol=2e-5)
    with pytest.raises(cf.ClosefitError, match="float32"):
        model.transform(rows, dtype="int8")


@pytest.mark.parametrize(
    "hold",
    [pd.DataFrame, pl.from_numpy, sparse.csr_array, dask.array.from_array, lambda r: iter([r])],
)
def test_every_container(rows, hold):
    model = cf.pca(rows, 2)
    scores = np.asarray(model.transform(hold(rows)))
    assert scores.dtype == np.float32
    assert_allclose(scores, model.transform(rows), atol=2e-5)


def test_float32_is_not_used_where_it_would_lose_the_answer(rng):
    survey = rng.normal(size=(50, 3)) + 5e6
    model = cf.pca(survey)
    assert_allclose(model.reconstruct(model.transform(survey, dtype="f4")), survey, rtol=1e-12)
    x = rng.normal(size=(50, 1)).astype(np.float32)
    y = 1e7 + x[:, 0].astype(float) + rng.normal(0, 0.01, 50)
    assert_allclose(cf.pcr(x, y, 1).predict(x), y, rtol=0, atol=0.05)


def test_files(closefit, tmp_path, rows):
    np.save(tmp_path / "rows.npy", rows)
    cf.pca(rows, 2).save(tmp_path / "model")
    for flags, dtype in ([], np.float32), (["--dtype", "float64"], np.float64):
        closefit(
            "apply", tmp_path / "model", tmp_path / "rows.npy", "-o", tmp_path / "s.npy", *flags
        )
        scores = np.load(tmp_path / "s.npy")
        assert scores.dtype == dtype
        assert_allclose(scores, cf.pca(rows, 2).transform(rows), atol=2e-5)


def test_the_drop_in_follows_its_attributes_and_refuses_gaps(rows):
    fitted = PCA().fit(rows)
    scores = fitted.transform(rows)
    fitted.components_[0] *= -1
    assert_allclose(fitted.transform(rows), scores * [-1, 1, 1], atol=1e-5)
    assert_allclose(fitted.inverse_transform(fitted.transform(rows)), rows, rtol=2e-7)
    for flaw in np.nan, np.inf:
        rows[200, 1] = flaw
        for call in fitted.transform, fitted.inverse_transform:
            with pytest.raises(ValueError, match="row 200"):
                call(rows)
