"""The estimates of the meters' errors, against the errors that were planted."""

import numpy as np
import pytest

import closefit as cf
from tests.helpers import ROOT


def flows(rng, rows=1000):
    """Nine true flows, with four balances."""
    feed1, feed2, recycle, purge = np.c_[[100, 40, 30, 5]] * rng.normal(1, 0.1, (4, rows))
    mixed = feed1 + feed2 + recycle
    top = recycle + purge
    bottom = mixed - top
    light = bottom * rng.normal(0.6, 0.06, rows)
    return np.c_[feed1, feed2, recycle, mixed, top, purge, bottom, light, bottom - light]


def misjudged(readings, sd, **options):
    """The root mean square of the logs of the estimated errors over the true ones."""
    estimates = cf.relations(readings, **options).error_sd
    return np.sqrt(np.mean(np.log(np.array(list(estimates.values())) / sd) ** 2))


def test_meters_of_one_class_are_judged_to_a_few_percent(rng):
    for _ in range(3):
        true = flows(rng)
        sd = 0.01 * true.mean(axis=0)
        assert misjudged(rng.normal(true, sd), sd) < 0.04


def test_meters_of_several_classes_are_told_apart(rng):
    misses = []
    for _ in range(10):
        true = flows(rng)
        sd = 0.004 * true.mean(axis=0) * rng.lognormal(0, 0.6, 9)
        misses.append(misjudged(rng.normal(true, sd), sd))
    assert np.mean(misses) < 0.4


def test_meters_that_differ_by_hundreds_of_times_are_told_apart(rng):
    misses = []
    for _ in range(10):
        true = rng.normal(size=(2000, 2)) @ rng.normal(size=(2, 8))
        sd = true.std(axis=0) * np.geomspace(1e-4, 0.03, 8)
        misses.append(misjudged(rng.normal(true, sd), sd))
    assert np.mean(misses) < 0.235


def test_a_few_fine_meters_do_not_flatter_the_others(rng):
    true = flows(rng)
    sd = 0.01 * true.mean(axis=0)
    sd[::3] /= 20
    stated = dict(zip(["x1", "x4", "x7"], sd[::3], strict=True))
    assert misjudged(rng.normal(true, sd), sd, error_sd=stated) < 0.05


def test_steady_columns_are_not_taken_for_all_error(rng):
    misses = []
    for _ in range(4):
        true = flows(rng)
        sd = 0.01 * true.mean(axis=0)
        readings = np.c_[rng.normal(true, sd), rng.normal(300, 1, (1000, 2))]
        assert not {"x10", "x11"} & set(cf.relations(readings).error_sd)
        misses.append(misjudged(readings, sd))
    assert np.mean(misses) < 0.1


def test_many_rows_do_not_magnify_a_slight_correlation_between_errors(rng):
    true = flows(rng, 300_000)
    sd = 0.01 * true.mean(axis=0)
    errors = rng.normal(size=true.shape)
    errors += 0.1 * np.roll(errors, 1, axis=1)
    assert misjudged(cf.Scatter.of(true + sd * errors), sd) < 0.2


def test_the_estimates_stay_finite_for_a_network_with_switches_and_rare_values():
    path = ROOT.parent / "shared" / "data" / "laws" / "water_network.csv"
    if not path.exists():
        pytest.skip("the reference data in ../shared/data is absent")
    errors = cf.relations(cf.Scatter.of(path)).error_sd
    assert errors
    assert np.isfinite(list(errors.values())).all()
