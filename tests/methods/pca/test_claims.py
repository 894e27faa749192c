"""Limits, counts and fills keep their stated rates on awkward data."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

import closefit as cf
from tests.helpers import assert_rate, reference

AXIS = np.linspace(0, 1, 700)


def band(centre, width):
    return np.exp(-0.5 * ((AXIS - centre) / width) ** 2)


BANDS = np.array([band(centre, 0.06) for centre in (0.15, 0.5, 0.85)])


def noise(rng, count, smoothing):
    white = rng.normal(size=(count, 700))
    return gaussian_filter1d(white, smoothing, axis=1) if smoothing else white


def spectra(rng, count, smoothing=0):
    return rng.normal(size=(count, 3)) @ BANDS + 0.01 * noise(rng, count, smoothing)


@pytest.mark.parametrize(
    ("rows", "k", "scale", "smoothing"),
    [
        (60, 3, False, 0),
        (60, 10, False, 0),
        (60, 3, True, 0),
        (60, 3, False, 8),
        (60, 2, False, 0),
        (20, 3, False, 0),
        (400, 5, False, 2),
    ],
)
def test_false_alarms_on_wide_spectra(rng, rows, k, scale, smoothing):
    new, rates = spectra(rng, 1000, smoothing), []
    for _ in range(12):
        model = cf.pca(fitted := spectra(rng, rows, smoothing), k, scale=scale)
        found = model.diagnose(new), model.diagnose(fitted, training=True)
        rates.append([each.outliers.mean() for each in found])
    new_rows, own_rows = np.mean(rates, axis=0)
    assert 0.002 < new_rows < 0.02
    assert own_rows < 0.025


@pytest.mark.parametrize("k", [3, 10])
def test_a_contaminant_is_caught(rng, k):
    tainted = spectra(rng, 300) + 0.045 * band(0.33, 0.01)
    caught = [cf.pca(spectra(rng, 60), k).diagnose(tainted).outliers.mean() for _ in range(10)]
    assert np.mean(caught) > 0.85


@pytest.mark.parametrize(("width", "dead"), [(10, 1), (10, 6), (300, 150)])
def test_a_row_is_judged_on_what_it_has(rng, width, dead):
    mixing, sizes = rng.normal(size=(2, width)), rng.uniform(0.08, 0.12, width)
    rows = rng.normal(size=(9000, 2)) @ mixing + rng.normal(0, sizes, (9000, width))
    model, new = cf.pca(rows[:6000], 2), rows[6000:]
    new[:, :dead] = np.nan
    found = model.diagnose(new, alpha=0.1)
    assert_rate(np.c_[found.t2 > found.t2_limit, found.q > found.q_limit], 0.05)
    assert found.gaps.tolist() == [3000] * dead + [0] * (width - dead)
    assert '"x1" (3,000)' in repr(found)
    new[0, 2:], new[1] = np.nan, np.nan
    assert np.flatnonzero(model.diagnose(new).unjudged).tolist() == [0, 1]


@pytest.mark.parametrize("smoothing", [2, 8, 20])
def test_auto_in_smooth_noise(rng, smoothing):
    alone = [cf.pca(noise(rng, 60, smoothing), "auto") for _ in range(20)]
    assert np.mean([model.k == 0 for model in alone]) >= 0.9
    assert "no clear step" in repr(alone[0])
    mixed = [cf.pca(spectra(rng, 60, smoothing), "auto") for _ in range(20)]
    assert {model.k for model in mixed} == {3}
    assert "3 components stand out" in repr(mixed[0])


def assert_steady(rows):
    counts = np.array([cf.pca(np.delete(rows, i, 0), "auto").k for i in range(len(rows))])
    assert np.mean(np.abs(counts - np.median(counts)) <= 1) >= 0.9
    assert 0 < np.median(counts) < len(rows) / 3


@pytest.mark.parametrize("decay", [1.5, 2, 3, 4])
def test_auto_is_steady_without_a_step(rng, decay):
    rows = rng.normal(size=(80, 300)) / np.arange(1, 301) ** (decay / 2)
    assert_steady(rows)


@pytest.mark.parametrize("name", ["calibration/tecator.csv", "regression/gasoline.csv"])
def test_auto_is_steady_on_real_spectra(name):
    rows = pd.read_csv(reference(name)[0]).filter(regex=r"\d").to_numpy()[:80]
    assert_steady(rows)
    assert "no clear count" in repr(cf.pca(rows, "auto"))


def test_a_positive_column_is_filled_with_positive_values(rng, tmp_path):
    rows = np.exp(rng.normal(size=(200, 1)) + rng.normal(0, 0.6, (200, 4)))
    rows[:, 2], rows[:, 3] = rows[:, 0] ** 2, rows[:, 3] - 1
    rows[:50, 2] = rows[50:99, 3] = np.nan
    pd.DataFrame(rows).add_prefix("c").to_csv(path := tmp_path / "a.csv", index=False)
    cf.pca(path, 2, missing="impute").save(tmp_path / "model.npz")
    for model in cf.pca(path, 2), cf.load(tmp_path / "model.npz"):
        model.apply(path, tmp_path / "filled.csv", impute=True)
        for filled in model.impute(rows), pd.read_csv(tmp_path / "filled.csv").to_numpy():
            assert filled[:50, 2].min() > 0 > filled[50:99, 3].min()
    assert min(model.impute(row)[2] for row in rows[:50]) > 0


@pytest.mark.parametrize("smoothing", [0, 8])
@pytest.mark.parametrize("dead", [175, 350, 525])
def test_false_alarms_on_parts_of_spectra(rng, smoothing, dead):
    new = spectra(rng, 500, smoothing)
    new[:, :dead] = np.nan
    models = (cf.pca(spectra(rng, 60, smoothing), 3) for _ in range(8))
    assert np.mean([model.diagnose(new).outliers.mean() for model in models]) < 0.025


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["constant", "sum", "indicators"])
def test_imputing_settles_beside_an_exact_relation(seed, kind):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(600, 8))
    if kind == "indicators":
        rows[:, 4:] = np.eye(4)[rng.integers(0, 4, 600)]
    else:
        rows[:, 7] = 7.3 if kind == "constant" else rows[:, :3].sum(axis=1)
    model = cf.pca(np.where(rng.random(rows.shape) < 0.1, np.nan, rows), missing="impute")
    assert model.converged
    np.testing.assert_allclose(model.variances, cf.pca(rows).variances, rtol=0.15, atol=1e-10)
