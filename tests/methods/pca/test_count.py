"""`k="auto"` on screes of known shape. Each rule of the count decides one of these."""

import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.ndimage import gaussian_filter1d

import closefit as cf
from closefit.methods.pca.scree import end_of_scree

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


def test_smoothed_noise_has_no_component(rng):
    tables = gaussian_filter1d(rng.normal(size=(20, 60, 200)), 1)
    assert np.mean([cf.pca(table, "auto").k == 0 for table in tables]) >= 0.95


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
    ],
)
def test_the_count_moves_by_one_as_the_scree_changes(before, after):
    screes = [np.exp(-0.05 * RANKS + (1 - t) * before + t * after) for t in np.linspace(0, 1, 101)]
    found = [end_of_scree(variances, most=40) for variances in screes]
    assert found[-1] >= found[0] + 5
    assert np.abs(np.diff(found)).max() == 1


def test_exactly_tied_variances_have_a_count():
    assert end_of_scree(np.array([9.0, 1, 1, 1, 1]), most=1) == 1


@pytest.mark.parametrize(
    ("rows", "width", "rank", "noise", "least"), [(200, 20, 3, 0.1, 0.95), (20, 4, 1, 0.05, 0.62)]
)
def test_scaling_makes_no_component_of_unequal_noise(rng, rows, width, rank, noise, least):
    signal = rng.normal(size=(200, rows, rank)) @ rng.normal(size=(200, rank, width))
    tables = rng.normal(signal, noise)
    assert np.mean([cf.pca(table, "auto", scale=True).k == rank for table in tables]) >= least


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
