"""`k="auto"` on screes of known shape. Each rule of the count decides one of these."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import closefit as cf
from closefit.methods.pca.count import count_above_noise
from closefit.methods.pca.scree import end_of_scree
from tests.helpers import reference

RANKS = np.arange(80)


def fading(first, last, count):
    return list(np.geomspace(first, last, count))


def counts(rng, rows, deviations, tables=20):
    """The count in each of some tables of independent columns."""
    drawn = rng.normal(size=(tables, rows, len(deviations))) * deviations
    return np.array([cf.pca(table, "auto").k for table in drawn])


@pytest.mark.parametrize(
    ("rows", "deviations", "k"),
    [
        pytest.param(100, [1] * 12, 0, id="white noise"),
        pytest.param(100, fading(1, 0.05, 40), 0, id="fading noise"),
        pytest.param(400, [1.4, *[1] * 39], 1, id="a weak component in white noise"),
        pytest.param(400, fading(1, 0.1, 6), 5, id="too few to show a slope"),
        pytest.param(400, [9, 6, *fading(1, 0.3, 10)], 2, id="a gap in a short scree"),
        pytest.param(2000, fading(2.66, 1.9, 8) + fading(1, 0.1, 52), 8, id="a modest gap"),
        pytest.param(200, fading(9, 3, 20) + [0.1] * 10, 20, id="more signal than noise"),
        pytest.param(300, [20, 12, *fading(1, 0.3, 26), 0.001, 0.001], 2, id="two equations"),
    ],
)
def test_the_count_of_a_scree(rng, rows, deviations, k):
    assert np.mean(counts(rng, rows, deviations) == k) >= 0.9


@pytest.mark.parametrize(
    ("rows", "deviations"),
    [
        pytest.param(2000, fading(2.2, 1, 7)[:-1] + fading(1, 0.1, 54), id="soft"),
        pytest.param(
            400, fading(12, 1, 7)[:-1] + fading(1, 0.1, 50) + fading(0.1, 0.07, 144), id="long"
        ),
    ],
)
def test_without_a_gap_the_count_is_near_the_elbow(rng, rows, deviations):
    assert 5 <= np.median(counts(rng, rows, deviations, tables=9)) <= 10


@pytest.mark.parametrize("shape", [(60, 200), (300, 100)])
def test_smoothed_noise_has_no_component(rng, shape):
    tables = gaussian_filter1d(rng.normal(size=(20, *shape)), 1)
    assert np.mean([cf.pca(table, "auto").k == 0 for table in tables]) >= 0.95


@pytest.mark.parametrize(("shape", "correlation"), [((60, 700), 0.8), ((300, 100), 0.6)])
def test_autoregressive_noise_has_no_component(rng, shape, correlation):
    tables = lfilter([1], [1, -correlation], rng.normal(size=(20, *shape)))
    assert np.mean([cf.pca(table, "auto").k == 0 for table in tables]) >= 0.9


def mixed(rng, rows, variances):
    """Rows with these variances along random axes."""
    width = len(variances)
    axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
    return rng.normal(size=(rows, width)) * np.sqrt(variances) @ axes


def falling(width, ratio, cliff):
    """Variances that fall by `ratio`, and much faster after the first `cliff` of them."""
    ranks = np.arange(width)
    return ratio**ranks * 0.3 ** np.maximum(ranks + 1 - cliff, 0)


@pytest.mark.parametrize("rows", [200, 5000])
@pytest.mark.parametrize("scale", [False, True])
def test_a_steady_fall_is_kept(rng, rows, scale):
    model = cf.pca(mixed(rng, rows, falling(36, 0.8, cliff=16)), "auto", scale=scale)
    assert 16 <= model.k <= 20
    assert f"no clear count, and {model.k} components were kept" in repr(model)


@pytest.mark.parametrize("scale", [False, True])
def test_a_minority_that_holds_nearly_all_is_never_called_noise(rng, scale):
    for _ in range(150):
        rows, width = rng.choice([30, 100, 300, 2000]), rng.integers(4, 60)
        variances = falling(width, rng.uniform(0.3, 1), cliff=rng.integers(1, width))
        model = cf.pca(mixed(rng, rows, variances + 1e-12), "auto", scale=scale)
        minority = model.all_variances[: (min(rows, width) - 1) // 2]
        if minority.sum() > 0.99 * model.total_variance:
            assert "No component stands out" not in repr(model)
            assert model.k or rows < 2000


def test_too_few_rows_to_resolve_a_fall_give_no_clear_count(rng):
    model = cf.pca(mixed(rng, 60, 0.85 ** np.arange(40)), "auto")
    assert "no clear count, and 0 components were kept" in repr(model)
    assert "No component stands out" in repr(cf.pca(rng.normal(size=(60, 40)), "auto"))


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("calibration/tecator.csv", 12, 15), ("regression/gasoline.csv", 5, 7)],
)
def test_real_spectra_end_at_their_elbow(name, least, most, scale):
    rows = pd.read_csv(reference(name)[0]).filter(regex=r"\d").to_numpy()
    assert least <= cf.pca(rows, "auto", scale=scale).k <= most


@pytest.mark.parametrize(
    "name", ["pca/kola_moss.csv", "pca/usarrests.csv", "monitoring/tep_d00.csv"]
)
def test_real_tables_have_components_until_their_columns_are_shuffled(rng, name):
    table = pd.read_csv(reference(name)[0], encoding="latin-1").select_dtypes("number").dropna()
    rows = table.loc[:, table.nunique() > 2].to_numpy(float)
    splits = (np.array_split(rng.permutation(rows), 2) for _ in range(20))
    found = np.array([[cf.pca(half, "auto", scale=True).k for half in split] for split in splits])
    assert np.median(found) > 0
    assert np.mean(np.ptp(found, axis=1) <= 2) >= 0.75
    assert cf.pca(rng.permuted(rows, axis=0), "auto", scale=True).k == 0


@pytest.mark.parametrize("shape", [(4, 2), (6, 3), (10, 5), (5, 30)])
def test_white_noise_passes_its_limit_once_in_a_thousand(rng, shape):
    dof, width = shape
    singular = np.linalg.svd(rng.normal(size=(40_000, *shape)), compute_uv=False)
    shares = singular**2 / np.sum(singular**2, axis=1, keepdims=True)
    # The test depends on the first share alone, so the tables in which it is largest decide.
    ranked = shares[np.argsort(-shares[:, 0])[:100]]
    axes = np.linalg.qr(rng.normal(size=(width, min(shape))))[0].T
    passed = [share[0] > count_above_noise(share, axes, dof, False)[1][0] for share in ranked]
    assert 4 <= sum(passed) <= 60


def test_many_scaled_components_are_found_past_their_ties(rng):
    tables = (mixed(rng, 300, fading(9, 1, 20) + [0.0004] * 10) for _ in range(100))
    assert np.mean([cf.pca(table, "auto", scale=True).k == 20 for table in tables]) >= 0.97


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(0, 1.0 * (RANKS < 12), id="a gap opens"),
        pytest.param(0, 0.1 * np.maximum(12 - RANKS, 0), id="an elbow forms"),
        pytest.param(
            0.3 * np.maximum(4 - RANKS, 0),
            0.3 * np.maximum(4 - RANKS, 0) + 0.1 * np.clip(14 - RANKS, 0, 10),
            id="an elbow moves",
        ),
        pytest.param(0, -0.45 * RANKS, id="a steady fall steepens"),
    ],
)
def test_the_count_moves_by_one_as_the_scree_changes(before, after):
    screes = [np.exp(-0.05 * RANKS + (1 - t) * before + t * after) for t in np.linspace(0, 1, 101)]
    found = [end_of_scree(variances, most=40, dof=80) for variances in screes]
    assert found[-1] >= found[0] + 5
    assert np.abs(np.diff(found)).max() == 1


def test_exactly_tied_variances_have_a_count():
    assert end_of_scree(np.array([9.0, 1, 1, 1, 1]), most=1, dof=80) == 1


@pytest.mark.parametrize(
    ("rows", "width", "rank", "noise"), [(200, 20, 3, 0.1), (20, 4, 1, 0.05), (15, 5, 1, 0.1)]
)
def test_scaling_makes_no_component_of_unequal_noise(rng, rows, width, rank, noise):
    signal = rng.normal(size=(200, rows, rank)) @ rng.normal(size=(200, rank, width))
    tables = rng.normal(signal, noise)
    assert np.mean([cf.pca(table, "auto", scale=True).k == rank for table in tables]) >= 0.95


def test_a_column_that_is_a_component_to_itself_leaves_finite_limits():
    a, b, c = hadamard(32)[1:4]
    model = cf.pca(np.column_stack([a, a + 0.1 * b, c]), "auto", scale=True)
    assert model.k == 2
    assert np.isfinite(model.noise_limits).all()


def test_a_share_that_is_held_exactly_is_reached(rng):
    for _ in range(20):
        rows = rng.normal(size=(30, 5))
        shares = np.cumsum(cf.pca(rows).explained)[:-1]
        assert [cf.pca(rows, variance=share).k for share in shares] == [1, 2, 3, 4]
