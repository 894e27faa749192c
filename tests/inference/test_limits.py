"""The limits of quadratic forms, against SciPy's laws and against simulation."""

import numpy as np
import pytest
from scipy import stats

from closefit.inference.limits import QuadraticForm, t2_limit
from tests.helpers import assert_rate

SPECTRA = {
    "equal": np.ones(12),
    "falling": 0.7 ** np.arange(20),
    "one": np.array([4.0]),
    "one above a long tail": np.array([1.0, *[0.01] * 200]),
    "three above a long tail": np.array([1.0, 1, 1, *[0.02] * 400]),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_known_variances_give_the_stated_rate(rng, name):
    variances = SPECTRA[name]
    sizes, counts = np.unique(variances, return_counts=True)
    forms = rng.chisquare(counts, (200_000, len(counts))) @ sizes
    rate = np.mean(forms > QuadraticForm.of(variances).limit(0.01))
    assert 0.007 < rate < 0.0115


def test_one_variance_has_the_exact_limit():
    assert QuadraticForm.of(np.array([4.0])).limit(0.01) == pytest.approx(
        4 * stats.chi2.isf(0.01, 1)
    )


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_limit_follows_the_units(unit):
    own, scaled = (QuadraticForm.of(SPECTRA["falling"] * each).limit(0.01) for each in (1, unit))
    assert scaled == pytest.approx(own * unit, rel=1e-12, abs=0)


def test_estimated_variances_follow_the_f_law():
    limit = QuadraticForm.estimated(np.full(3, 2.0), spare=7).limit(0.01)
    assert limit == pytest.approx(6 * stats.f.isf(0.01, 3, 21))


def test_hotelling_s_limit_holds_for_new_and_for_fitted_rows(rng):
    rows = rng.normal(size=(20_000, 13, 3))
    moved = rows - rows[:, :12].mean(axis=1, keepdims=True)
    precisions = np.linalg.inv(moved[:, :12].mT @ moved[:, :12] / 11)
    t2 = np.vecdot(moved @ precisions, moved)
    assert_rate(t2[:, 0] > t2_limit(3, 12, 0.05, training=True), 0.05)
    assert_rate(t2[:, 12] > t2_limit(3, 12, 0.05, training=False), 0.05)


def test_an_observed_law_has_the_moments_of_its_rows(rng):
    law = QuadraticForm.observed(3 * rng.chisquare(5, 2000))
    assert (law.mean, law.dof) == pytest.approx((15, 5), rel=0.1)


def test_a_law_from_few_rows_has_a_finite_limit():
    assert 1 < QuadraticForm.observed(np.ones(3)).limit_from(3, 1e-6) < 1.2


def test_a_law_from_a_sample_keeps_its_rate_in_new_rows(rng):
    draws = rng.chisquare(4, (1500, 60))
    limits = [QuadraticForm.observed(own).limit_from(20, 0.01) for own in draws[:, :20]]
    assert 0.004 < np.mean(limits < draws[:, 20:].T) < 0.013


def test_a_limit_is_a_plain_float():
    assert type(QuadraticForm.of(np.array([3.0, 2.0, 1.0])).limit(0.01)) is float
