"""Each rule and threshold, on a case that comes out wrong without it."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import closefit as cf
from tests.helpers import digits, planted
from .test_fit import by_hand, exact_least_squares

both = pytest.mark.parametrize("fit", [cf.pcr, cf.pls])


def errors_by_hand(X, y, k, folds, scale=False):
    """Each row's error under NumPy's principal component regression on the other folds."""
    errors = np.empty(len(y))
    for fold in np.unique(folds):
        out = folds == fold
        coefficients, intercept = by_hand(X[~out], y[~out], k, scale)
        errors[out] = y[out] - X[out] @ coefficients - intercept
    return errors


def test_auto_takes_the_fewest_components_within_one_standard_error(rng):
    folds = np.arange(100) % 5
    chosen, within = [], {0.5: [], 1: [], 2: []}
    for _ in range(20):
        X = rng.normal(size=(100, 10)) * 0.8 ** np.arange(10)
        y = X.sum(axis=1) + rng.normal(0, 0.5, 100)
        chosen.append(cf.pcr(X, y, folds=folds).k)

        errors = np.array([errors_by_hand(X, y, k, folds) for k in range(11)])
        losses = np.square(errors).reshape(11, 20, 5).mean(axis=1)
        means = losses.mean(axis=1)
        standard_error = stats.sem(losses[means.argmin()])
        for times, counts in within.items():
            counts.append(np.argmax(means <= means.min() + times * standard_error))
    assert within[0.5] != within[1] != within[2]
    assert chosen == within[1]


def test_total_least_squares_errors_match_the_scatter_of_steep_noisy_lines(rng):
    """Here the residual shares most of its variance with x's error, which Fuller's term takes."""
    samples = rng.normal(size=(1500, 500, 1)) * [1, 3] + rng.normal(size=(1500, 500, 2))
    centred = samples - samples.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(centred.mT @ centred).eigenvectors[:, :, -1]
    scatter = np.std(axes[:, 1] / axes[:, 0])
    errors = [cf.tls(rows[:, :1], rows[:, 1]).std_errors for rows in samples[:60]]
    assert_allclose(np.mean(errors), scatter, rtol=0.08)


def test_total_least_squares_refuses_a_tie_that_rounding_has_broken():
    for turn in np.linspace(0.1, 1.4, 12):
        angles = turn + np.arange(4) * np.pi / 2
        with pytest.raises(cf.ClosefitError, match="not unique"):
            cf.tls(np.cos(angles)[:, None], np.sin(angles))


@both
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_exact_fit_has_no_spare_components_and_no_odd_errors(rng, fit, dtype):
    for _ in range(10):
        X = rng.standard_t(3, (40, 2)) @ rng.normal(size=(2, 6))
        found = fit(X, (X[:, 0] - X[:, 1]).astype(dtype)).validation
        assert not found.bad_fits
        assert not found.serial_correlation


def test_components_that_gain_only_rounding_are_not_chosen(rng):
    signs = factorial([-1, 1], 4)
    for _ in range(10):
        X = np.tile(signs * [8, 4, 2, 1], (4, 1)) @ stats.ortho_group.rvs(4, random_state=rng)
        assert cf.pcr(X, np.tile(signs[:, 0], 4), folds=np.arange(64) // 16).k == 1


def lone_row(rng):
    """Only the first row spans the last column."""
    X = rng.normal(size=(24, 4))
    X[1:, 3] *= 1e-7
    return X


def factorial(levels, factors):
    return np.array(list(product(levels, repeat=factors)), float)


DESIGNS = {
    "lone row": lone_row,
    "centre point": lambda rng: factorial([-1, 0, 1], 2),
    "tied factors": lambda rng: factorial([-1, 0, 1], 4),
    "balanced indicators": lambda rng: np.eye(12)[np.arange(48) % 12],
}


@pytest.mark.parametrize("design", DESIGNS)
def test_leaving_one_out_matches_refitting_where_updates_would_lose_digits(rng, design):
    X = DESIGNS[design](rng)
    y = rng.normal(size=len(X))
    model = cf.pcr(X, y, None, folds=len(X), groups=np.arange(len(X)))
    expected = errors_by_hand(X, y, model.k, np.arange(len(X)))
    assert_allclose(model.validation.residuals, expected, rtol=1e-7)


@both
def test_a_column_that_varies_in_one_fold_is_constant_without_it(rng, fit):
    for _ in range(5):
        X, y, folds = rng.normal(size=(30, 3)), rng.normal(size=30), np.arange(30) % 3
        X[folds > 0, 2] = 0.1
        found = fit(X, y, 2, scale=True, folds=folds).validation.residuals
        assert_allclose(found[::3], errors_by_hand(X[:, :2], y, 2, folds)[::3])


@both
def test_folds_of_wide_rows_find_no_component_in_rounding(rng, fit):
    X, y = rng.normal(size=(12, 40)), rng.normal(size=12)
    X[6:] = 0.3 * X[:6] + 0.7 * np.roll(X[:6], 1, axis=0)
    X[0] += rng.normal(size=40)
    model = fit(X, y, 6)
    others = X[1:] - X[1:].mean(axis=0)
    coefficients = np.linalg.pinv(others, rcond=1e-10) @ y[1:]
    expected = y[0] - y[1:].mean() - (X[0] - X[1:].mean(axis=0)) @ coefficients
    assert_allclose(model.validation.residuals[0], expected)


def test_folds_resolve_components_that_a_gram_matrix_cannot(rng):
    X, axes = planted(rng, 600, [*np.geomspace(1, 1e-8, 5), *np.full(265, 1e-11)])
    y, folds = 1e8 * X @ axes[4] + rng.normal(0, 0.01, 600), np.arange(600) % 2
    expected = np.sqrt(np.mean(errors_by_hand(X, y, 5, folds) ** 2))
    assert_allclose(cf.pcr(X, y, max_k=5, folds=folds).cv_rmse[5], expected, rtol=1e-4)


def test_faint_pls_components_do_not_depend_on_the_order_of_rows(rng):
    X = planted(rng, 60, np.geomspace(1, 1e-6, 8))[0]
    y = X @ rng.normal(size=8)
    forward, backward = cf.pls(X, y, 6), cf.pls(X[::-1], y[::-1], 6)
    assert_allclose(forward.coefficients, backward.coefficients, rtol=0, atol=1e-10)


def test_pls_makes_no_component_of_rounding(rng):
    X = rng.normal(size=(30, 5))
    X = np.linalg.qr(X - X.mean(axis=0)).Q  # so that one component fits y exactly
    assert not cf.pls(X, X[:, 0], 3).sensitivity[:, 1:].any()


def test_a_tall_ill_conditioned_design_is_refined(rng):
    X = np.vander(np.linspace(3, 9, 40), 9, increasing=True)
    y = X.sum(axis=1) + rng.normal(0, 100, 40)
    rows = np.tile(np.column_stack([X[:, 1:], y]), (7000, 1))
    model = cf.pcr(rows, "x9", None, folds=2)
    assert digits([model.intercept, *model.coefficients], exact_least_squares(X, y)) >= 11


def test_collinear_columns_are_named_and_the_others_keep_their_errors(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 5)), columns=list("abcdy"))
    printed = repr(cf.pcr(frame.assign(e=frame.a + frame.b), "y", None))
    assert 'cannot tell the effect of "a", "b", "e":' in printed.replace(" and ", ", ")


def test_rounding_to_float32_puts_no_row_outside_the_domain(rng):
    for _ in range(5):
        scores = rng.normal(size=(400, 2))
        X = scores @ rng.normal(size=(2, 5))
        model = cf.pcr(X[:40], scores[:40, 0] + rng.normal(0, 0.1, 40), 2)
        assert model.diagnose(X[40:].astype(np.float32)).outliers.mean() < 0.05


def test_rounding_far_from_zero_puts_no_row_outside_the_domain(rng):
    summed = np.array([[1, 0, 1], [0, 1, 1]])
    whole_numbers = rng.integers(-9, 9, (40, 2)) @ summed + 1e12  # which are not rounded
    model = cf.pcr(whole_numbers, rng.normal(size=40), 2)
    assert model.diagnose(rng.normal(0, 3, (400, 2)) @ summed + 1e12).outliers.mean() < 0.03


def test_evaluate_counts_the_rows_that_diagnose_flags(rng):
    X = rng.normal(size=(2100, 5))
    model = cf.pcr(X[:100, 1:], X[:100, 0], 2)
    flagged = model.diagnose(X[100:, 1:]).outliers.sum()
    assert model.evaluate(X[100:, 1:], X[100:, 0]).outside == flagged > 0


def test_a_leverage_that_is_significant_but_small_is_not_named(rng):
    X = rng.normal(size=(1000, 60))
    X[:2] *= np.sqrt([[150], [400]]) / np.linalg.norm(X[:2], axis=1, keepdims=True)
    named = cf.pcr(X, rng.normal(size=1000), None).validation.high_leverage
    assert [odd.row for odd in named] == [1]


def test_a_bad_fit_names_only_the_responses_that_are_off(rng):
    X = rng.normal(size=(60, 3))
    Y = X + rng.uniform(-0.1, 0.1, (60, 3))
    Y[7] += [5, 0, 1]
    assert 'SD off in "y1", "y3"' in repr(cf.pcr(X, Y, 3)).replace(" and ", ", ")


def test_errors_that_only_drift_still_give_finite_intervals(rng):
    X = rng.normal(size=(200, 2))
    model = cf.pcr(X, np.linspace(0, 1, 200), 1)
    lower, upper = model.interval(X).T
    assert 1 < np.median(upper - lower) < 2.5


@pytest.mark.parametrize(("p_value", "is_widened"), [(0.04, True), (0.06, False)])
def test_stated_errors_are_refuted_at_five_percent(rng, p_value, is_widened):
    x, y = rng.normal(size=(2, 12))
    squares = np.polyfit(x, y, 1, full=True)[1][0]
    line = cf.york(x, y, 0, np.sqrt(squares / stats.chi2.isf(p_value, 10)))
    assert line.p_value == pytest.approx(p_value)
    assert ("widened" in repr(line)) == is_widened


def test_york_finds_a_line_that_is_nearly_level_or_upright(rng):
    """One far point with a huge error sets the range, so the others' line hugs an axis."""
    x = np.append(np.arange(6.0), 3)
    y = np.append(2 * x[:6] + rng.normal(0, 0.01, 6), 1e6)
    errors = np.append(np.full(6, 0.01), 1e7)
    assert cf.york(x, y, 0.01, errors).slope == pytest.approx(2, rel=0.01)
    assert cf.york(y, x, errors, 0.01).slope == pytest.approx(0.5, rel=0.01)


def test_york_finds_the_lower_of_two_minima_at_middling_slopes():
    x, y = np.array([[2.29, 0.66, 0.64, -0.39, -0.44], [-2.14, -1.82, 1.37, -0.13, -0.61]])
    sx, sy = np.array([[1.535, 0.103, 0.234, 0.047, 0.666], [1.607, 4.834, 1.051, 1.716, 0.174]])
    slopes = np.linspace(-5, 5, 1001)[:, None]
    weights = 1 / (sy**2 + slopes**2 * sx**2)
    misfits = y - slopes * x
    misfits -= np.average(misfits, axis=1, weights=weights, keepdims=True)
    best = slopes[np.argmin(np.sum(weights * misfits**2, axis=1))]
    assert_allclose(cf.york(x, y, sx, sy).slope, best, atol=0.01)


def test_york_fits_a_level_line_through_an_exact_y():
    assert cf.york([1, 2, 3, 4], [5, 5, 5, 5], 0.1, [0, 0.1, 0.1, 0.1]).slope == 0
    for height in 5, 0.1:
        line = cf.york([1, 2, 3], [height] * 3, 0.1, 0)
        assert (line.slope, line.intercept, line.slope_error, line.mswd) == (0, height, 0, 0)


def test_values_that_are_equal_as_typed_are_equal_to_passing_and_bablok(rng):
    for _ in range(30):
        x = rng.uniform(1, 3, 30).round(1)
        y = (x + rng.normal(0, 0.1, 30)).round(1)
        converted = np.where(rng.random(30) < 0.5, x + 0.7 - 0.7, x)
        slopes = [cf.passing_bablok(xs, np.pi * y).slope for xs in (x, converted)]
        assert_allclose(*slopes)
        assert cf.passing_bablok(converted, x * 0.1 * 10).agrees
        assert cf.passing_bablok(x * 0.1 * 3, x * 0.3).agrees


def test_a_comparison_says_no_more_than_it_can():
    x = np.linspace(1, 2, 8)
    noise = np.array([1, -1, -1, 1, 1, -1, -1, 1])
    assert "no difference is shown" in repr(cf.deming(x, x + 0.03 * noise))
    assert "too wide to tell" in repr(cf.deming(x, x + 0.2 * noise))
    for slope, is_comparison in (0.1, False), (2, True), (10, False):
        assert ("two methods" in repr(cf.york(x, slope * x, 0.1, 0.1))) == is_comparison


@pytest.mark.parametrize(("error", "ignored"), [(3.3, 0), (10, 1)])
def test_a_bad_fit_loses_its_say_in_k_only_if_it_could_sway_it(rng, error, ignored):
    X = rng.normal(size=(400, 3))
    errors = rng.uniform(-1, 1, 400)
    errors[7] = error
    found = cf.pcr(X, X.sum(axis=1) + errors).validation
    assert [odd.row for odd in found.bad_fits] == [7]
    assert found.ignored == ignored


def test_a_long_tail_is_not_peeled_off_as_gross_errors(rng):
    for _ in range(4):
        X = rng.normal(size=(200, 3))
        assert cf.pcr(X, np.exp(3 * X[:, 0])).validation.ignored < 30


def test_many_bad_fits_do_not_hide_each_other(rng):
    X = rng.normal(size=(200, 3))
    y = rng.normal(X.sum(axis=1), 0.1)
    y[::10] += (-1) ** np.arange(20)
    named = cf.pcr(X, y, 3).validation.bad_fits
    assert sorted(odd.row for odd in named) == list(range(0, 200, 10))
