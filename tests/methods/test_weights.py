"""Whole weights count rows, others compare them, and `sigma` states errors."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

import closefit as cf
from closefit.sklearn import PCA
from tests.helpers import assert_rate, planted

RNG = np.random.default_rng(0)
ROWS, WEIGHTS = planted(RNG, 80, [5, 3, 1, 0.01], mean=7)[0], RNG.uniform(0.1, 2, 80)
X, Y = ROWS[:, :3], ROWS[:, 3]
FIGURES = {
    "pca": lambda w: cf.pca(ROWS, weights=w).variances,
    "scaled": lambda w: cf.pca(ROWS, weights=w, scale=True).scale,
    "limit": lambda w: cf.pca(ROWS, 2, weights=w).diagnose(ROWS).q_limit,
    "imputed": lambda w: (
        cf.pca(np.where(ROWS > 13, np.nan, ROWS), weights=w, missing="impute").variances
    ),
    "wide": lambda w: cf.pca(np.tile(ROWS, 40), 3, weights=w).variances,
    "plane": lambda w: cf.fit_plane(ROWS, weights=w).orientation_covariance,
    "pcr": lambda w: cf.pcr(X, Y, weights=w).interval(X),
    "least squares": lambda w: cf.pcr(X, Y, None, weights=w).std_errors,
    "tls": lambda w: cf.tls(X, Y, weights=w).interval(X),
    "relations": lambda w: cf.relations(ROWS, weights=w)[0].intercept_error,
    "scatter": lambda w: cf.Scatter.of(ROWS, w).covariance(),
}


@pytest.mark.parametrize("name", FIGURES)
@given(st.sampled_from([1e-30, 1e-4, 1 / WEIGHTS.sum(), 80 / WEIGHTS.sum(), 1e6, 1e30]))
def test_the_size_of_relative_weights_changes_nothing(name, factor):
    assert_allclose(FIGURES[name](WEIGHTS * factor), FIGURES[name](WEIGHTS), rtol=1e-7)


def test_relative_weights_on_every_route(tmp_path):
    weights = np.r_[np.ones(40), np.full(40, 0.5)]  # whole in one part, and with a whole sum
    truth = np.linalg.eigvalsh(np.cov(ROWS.T, aweights=weights, ddof=0))[::-1] * 80 / 79
    cf.Scatter.of(ROWS[40:], weights[40:]).save(tmp_path / "half.npz")
    models = [
        cf.pca(cf.Scatter.of(ROWS[:40], weights[:40]) + cf.load(tmp_path / "half.npz")),
        PCA().fit(ROWS[40:], None, weights[40:]).partial_fit(ROWS[:40], None, weights[:40]).model_,
        *(
            cf.pca(data, weights=weights)
            for data in (ROWS, iter(np.split(ROWS, 4)), sparse.csr_array(ROWS), da.from_array(ROWS))
        ),
    ]
    for model in models:
        assert model.n == 80
        assert_allclose(model.variances, truth, rtol=1e-8)


def probed(rng, understated=1):
    sigma = rng.uniform(0.001, 0.004, 20)
    return np.c_[rng.uniform(0, [100, 40], (20, 2)), rng.normal(0, sigma * understated)], sigma


@pytest.mark.parametrize(("how", "understated"), [("weights", 1), ("sigma", 1), ("sigma", 4)])
def test_regions_hold_the_truth(rng, how, understated):
    hits = []
    for _ in range(300):
        points, sigma = probed(rng, understated)
        given = {how: sigma if how == "sigma" else sigma**-2}
        flat = cf.fit_plane(points, **given)
        bound = flat.position_errors[0] * stats.t.ppf(0.975, 17)
        hits.append([flat.allows([0, 0, 1]), abs(flat.point[2]) < bound])
        for model in (
            cf.pcr(points[:, :2], points[:, 2], None, **given),
            cf.tls(points[:, :2], points[:, 2], **given),
        ):
            hits[-1].append(abs(model.coefficients[0]) < 2.05 * model.std_errors[0])
    assert_rate(hits, 0.95)


def test_stated_errors_need_no_spare_point(tmp_path):
    corners = pd.DataFrame({"x": [0.0, 2, 0], "y": [0.0, 0, 2], "z": 0.0, "s": 0.5})
    plane = cf.fit_plane(corners, sigma="s")
    assert (plane.n, plane.columns) == (3, ("x", "y", "z"))
    assert_allclose(plane.position_errors, 0.5 / 3**0.5)
    plane.save(tmp_path / "plane.npz")
    assert cf.load(tmp_path / "plane.npz").angle_error == plane.angle_error
    assert cf.fit_plane(corners, exclude="s", sigma=0.5).angle_error == plane.angle_error


def test_stated_errors_give_the_textbook_covariance(rng):
    points, sigma = probed(rng, understated=0.5)
    design = np.c_[points[:, :2], np.ones(20)] / sigma[:, None]
    model = cf.pcr(points[:, :2], points[:, 2], None, sigma=sigma)
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal())
    assert_allclose([*model.std_errors, model.intercept_error], errors)
    assert "within the stated errors" in repr(model)


@pytest.mark.parametrize(
    "given", [{"sigma": 0}, {"sigma": -WEIGHTS}, {"sigma": 1, "weights": WEIGHTS}]
)
def test_impossible_errors_are_refused(given):
    with pytest.raises(cf.ClosefitError, match="sigma"):
        cf.fit_plane(ROWS, **given)


@pytest.mark.parametrize("understated", [1, 3, 30])
def test_yorks_intervals_widen_with_the_scatter(rng, understated):
    truth, hits = np.linspace(1, 10, 12), []
    for _ in range(250):
        line = cf.york(*rng.normal(truth, 0.3, (2, 12)), 0.3 / understated, 0.3 / understated)
        slope, intercept = line.slope_interval(), line.intercept_interval()
        hits.append([slope[0] < 1 < slope[1], intercept[0] < 0 < intercept[1]])
    assert_rate(hits, 0.95)
    assert_allclose(line.p_value, stats.chi2.sf(10 * line.mswd, 10))
    assert "(p = " in repr(line)
