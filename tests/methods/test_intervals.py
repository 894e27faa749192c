"""Every standard error and interval holds its stated rate, also on awkward data."""

import numpy as np
import pytest
from scipy import stats

import closefit as cf
from tests.helpers import assert_rate

N, TRIALS = 40, 250


def measured(rng, kind, truth):
    """Readings of the true values, and the options that go with them."""
    sigma = rng.uniform(0.02, 0.2, (len(truth), 1)) if kind == "weighted" else 0.1
    rows = rng.normal(truth, sigma)
    weights = {"weights": sigma[:, 0] ** -2 / 1e5} if kind == "weighted" else {}
    return rows.round(1) if kind == "rounded" else rows, weights


each_kind = pytest.mark.parametrize("kind", ["plain", "rounded", "weighted"])


@each_kind
def test_flats(rng, kind):
    hits = []
    for _ in range(TRIALS):
        along = rng.uniform(-9, 9, (N, 2))
        points, options = measured(rng, kind, along @ [[1, 0, 0.3], [0, 1, 0]])
        plane = cf.fit_plane(points, **options)
        points, options = measured(rng, kind, along[:, :1] * [1, 2, 3])
        hits.append([plane.allows([-0.3, 0, 1]), cf.fit_line(points, **options).allows([1, 2, 3])])
    assert_rate(hits, 0.95)


@pytest.mark.parametrize("kind", ["plain", "rounded"])
def test_a_robust_plane(rng, kind):
    hits = []
    for _ in range(60):
        points, _ = measured(rng, kind, rng.uniform(-9, 9, (100, 2)) @ [[1, 0, 0.3], [0, 1, 0]])
        points[:20, 2] += rng.uniform(2, 9, 20)
        hits.append(cf.fit_plane(points, robust=True).allows([-0.3, 0, 1]))
    assert_rate(hits, 0.95)


@each_kind
def test_equations_and_total_least_squares(rng, kind):
    hits, bound = [], stats.t.ppf(0.975, N - 3)
    for _ in range(TRIALS):
        rows, options = measured(rng, kind, rng.uniform(-9, 9, (N, 2)) @ [[1, 0, 1], [0, 1, 1]])
        model, (found,) = cf.tls(rows[:, :2], rows[:, 2], **options), cf.relations(rows, **options)
        name, value = next(iter(found.coefficients.items()))
        ratios = [
            (abs(value) - 1) / found.std_errors[name],
            found.intercept / found.intercept_error,
            (model.coefficients[0] - 1) / model.std_errors[0],
            model.intercept / model.intercept_error,
        ]
        hits.append(np.abs(ratios) < bound)
    assert_rate(hits, 0.95)


@pytest.mark.parametrize("kind", ["plain", "rounded"])
def test_predictions_and_lines(rng, kind):
    hits = []
    for _ in range(TRIALS):
        x = rng.uniform(1, 9, (N + 1, 1))
        rows, _ = measured(rng, kind, x * [1, 2])
        intervals = [
            (cf.pcr(x[1:], rows[1:, 1], None).interval(x[0]), rows[0, 1]),
            (cf.deming(*rows.T).slope_interval(), 2),
            (cf.deming(*rows.T).intercept_interval(), 0),
            (cf.york(*rows.T, 0.1, 0.1).slope_interval(), 2),
        ]
        hits.append([low < truth < high for (low, high), truth in intervals])
    assert_rate(hits, 0.95)
