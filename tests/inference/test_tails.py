"""Limits from rows held out: they hold for any law, stay sharp, and see past outliers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from closefit.inference.limits import QuadraticForm
from closefit.inference.tails import Tails

NORMAL = QuadraticForm(4.0, 4.0).limit
LAWS = {
    "skewed": stats.lognorm(1, scale=2.4),
    "heavy": stats.f(4, 5, scale=2.4),
    "exponential": stats.expon(scale=4),
}


def limits(distances, alpha):
    tails = Tails.of(distances)
    laws = (tails.law(i) if count else NORMAL for i, count in enumerate(tails.outliers))
    return np.array([tails.limit(which, law, alpha) for which, law in enumerate(laws)])


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize(
    ("rows", "alpha"), [(300, 0.01), (2000, 0.005), (2000, 0.05), (1000, 5e-4)]
)
def test_the_rate_holds_where_the_normal_law_does_not(rng, name, rows, alpha):
    law = LAWS[name]
    found = limits(law.rvs((200, rows), random_state=rng), alpha)
    assert (
        0.4 < law.sf(found).mean() / alpha < 1.3 + 5e-4 / alpha
    )  # as the rarest rows pass for outliers
    assert law.sf(NORMAL(alpha)) > 1.6 * alpha


@pytest.mark.parametrize("rows", [3, 20, 300, 2000])
def test_normal_rows_keep_the_normal_limit(rng, rows):
    found = limits(rng.chisquare(4, (400, rows)), 0.005)
    assert np.mean(found == NORMAL(0.005)) > 0.88
    assert 0.004 < stats.chi2.sf(found, 4).mean() < 0.0065


@pytest.mark.parametrize(("rows", "outliers"), [(20, 2), (300, 1), (300, 6), (1000, 50)])
def test_a_few_outliers_do_not_widen_the_limit(rng, rows, outliers):
    distances = rng.chisquare(4, (100, rows))
    distances[:, :outliers] = rng.uniform(2000, 9000, (100, outliers))
    assert 0.9 < np.median(limits(distances, 0.005)) / NORMAL(0.005) < 1.3


def test_the_limit_is_the_order_statistic_of_conformal_prediction():
    distances = np.arange(1.0, 1000) * 10
    assert limits(distances[None], 0.005)[0] == pytest.approx(distances[-5])
    assert limits(distances[None], 0.1)[0] == pytest.approx(distances[-100], rel=1e-3)


def test_counts_are_repeated_rows(rng):
    distances, counts = rng.lognormal(size=(2, 90)), rng.integers(1, 9, 90)
    counted = Tails.of(distances, counts.astype(float))
    repeated = Tails.of(np.repeat(distances, counts, axis=1))
    np.testing.assert_array_equal(counted.largest, repeated.largest)
    assert Tails.of(distances, 1e9 * counts).rows.max() <= 2000


@given(st.lists(st.sampled_from([0.0, 1e-30, 1.0, 2.0, 50.0, 1e30]), min_size=1, max_size=60))
def test_limits_are_finite_and_widen_as_alpha_falls(values):
    found = [limits(np.array([values]), alpha)[0] for alpha in (0.9, 0.3, 0.05, 0.01, 1e-9)]
    assert np.isfinite(found).all()
    assert found == sorted(found)


@pytest.mark.parametrize(("rows", "outliers"), [(500, 15), (500, 20), (2000, 40)])
def test_outliers_of_all_sizes_do_not_hide_each_other(rng, rows, outliers):
    distances = rng.chisquare(4, (60, rows))
    distances[:, :outliers] += rng.uniform(6, 20, (60, outliers)) ** 2
    assert np.median(limits(distances, 0.005)) / NORMAL(0.005) < 1.3
