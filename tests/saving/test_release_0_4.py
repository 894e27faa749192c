"""The kinds and fields that 0.4.0 added are put to work, against answers from the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import closefit as cf
from .test_release_0_3 import FIXTURES, NOISE, TURNS

# The rows that the fixtures were made from.
SKEWED = np.exp(3 * NOISE[:, :4] * NOISE[:, 4:])
DRIFTING = NOISE[:, :2] @ [2, 1] + 0.3 * np.sin(TURNS) + 90 * (np.arange(150) == 40)
OLD, NEW = 5 + 4 * NOISE[:, 0], 5.2 + 4 * NOISE[:, 0] + 0.1 * NOISE[:, 1]


def old(name):
    return cf.load(FIXTURES / "version_1" / "0.4.0" / f"{name}.npz")


def test_components_keep_their_limits_and_digits():
    from_theory = cf.pca(old("Scatter"), 2)
    assert min(old("PCA").digits, from_theory.digits) > 12
    rates = [model.diagnose(SKEWED, 0.02).outliers.mean() for model in (old("PCA"), from_theory)]
    assert rates[0] <= 0.02 < rates[1]


def test_a_calibration_keeps_its_gross_error_and_its_blocks():
    model = old("Regression")
    assert [odd.row for odd in model.validation.left_out] == [40]
    assert model.validation.block_rmse > model.cv_rmse[model.k]
    assert model.evaluate(NOISE[:, :3], DRIFTING).coverage == pytest.approx(149 / 150)


def test_a_comparison_keeps_its_bootstrap_and_its_limits_of_agreement():
    line, differences = old("StraightLine"), NEW - OLD
    expected = differences.mean() + np.array([-1.96, 1.96]) * differences.std(ddof=1)
    assert_allclose(line.limits_of_agreement, expected, rtol=1e-3)
    assert_allclose(line.slope_interval(bootstrap=True), line.slope_interval(), atol=0.005)
    assert line.verdict == "different"
