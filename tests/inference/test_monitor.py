"""One monitor judges rows alike under components, regressions and relations."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import closefit as cf
from closefit.inference.monitor import Limits, by_pattern
from closefit.inference.normal_law import NormalLaw
from closefit.inference.subspace import MissingCells, Subspace

MIXING = np.random.default_rng(3).normal(size=(3, 8))
FITS = {
    "pca": lambda rows, y: cf.pca(rows, 3),
    "pcr": lambda rows, y: cf.pcr(rows, y, 3),
    "scaled pls": lambda rows, y: cf.pls(rows, y, 3, scale=True),
    "relations": lambda rows, y: cf.relations(rows, tolerance=0.2),
}


def drawn(rng, count):
    return rng.normal(size=(count, 3)) @ MIXING + rng.normal(0, 0.05, (count, 8))


def fitted(name, rng):
    rows = drawn(rng, 600)
    return FITS[name](rows, rows[:, 0] + rng.normal(0, 0.1, 600))


JUDGING_INCOMPLETE_ROWS = ["pca", "relations"]


@pytest.mark.parametrize(
    ("name", "lacking"), [*product(FITS, [0]), *product(JUDGING_INCOMPLETE_ROWS, [1])]
)
def test_one_bad_cell_is_blamed(rng, name, lacking):
    model, rows, bad = fitted(name, rng), drawn(rng, 300), rng.integers(8, size=300)
    rows[np.arange(300), bad] += 3
    if lacking:
        rows[np.arange(300), (bad + rng.integers(1, 8, 300)) % 8] = np.nan
    found = model.diagnose(rows)
    assert found.outliers.all()
    assert np.mean(found.contributions.argmax(axis=1) == bad) > 0.97
    assert np.median(found.contributions.max(axis=1)) > 0.9


@pytest.mark.parametrize("name", JUDGING_INCOMPLETE_ROWS)
def test_rows_with_missing_values_keep_the_rate_of_false_alarms(rng, name):
    model, rows = fitted(name, rng), drawn(rng, 8000)
    rows[:, [1, 6]] = np.nan
    found = model.diagnose(rows, 0.05)
    assert not found.unjudged.any()
    assert 0.03 < found.outliers.mean() < 0.07


def test_the_same_components_give_the_same_distances(rng):
    rows, new = drawn(rng, 600), drawn(rng, 50)
    of_pca, of_pcr = (FITS[name](rows, rows[:, 0]).diagnose(new) for name in ("pca", "pcr"))
    assert_allclose(of_pcr.q, of_pca.q, rtol=1e-9)
    assert_allclose(of_pcr.t2, of_pca.t2 * 600 / 599, rtol=1e-9)


@pytest.mark.parametrize("lacking", [[], [4]])
def test_blame_goes_by_how_far_the_best_correction_lowers_the_index(rng, lacking):
    loadings, weights = rng.normal(size=(2, 6, 2))
    directions = weights @ np.linalg.inv(loadings.T @ weights)  # an oblique projection
    law = NormalLaw(np.linalg.qr(loadings)[0].T, np.array([4.0, 2.0]), 0.1)
    row = rng.normal(0, 50, 6)
    root = np.hstack([directions / 3, (np.eye(6) - directions @ loadings.T) / 2])

    def least_index(free):
        steps = np.linalg.lstsq(root[free].T, row @ root)[0]
        return np.sum(np.square(row @ root - steps @ root[free]))

    given = np.where(np.isin(range(6), lacking), np.nan, row)[None]
    subspace = Subspace(directions, loadings, False, MissingCells(law, 4.0))
    left = np.array([least_index([*lacking, j]) for j in range(6)])
    expected = (least_index(lacking) - left) / (1 + left)
    assert_allclose(subspace.measure(given, Limits(9.0, 4.0, 0.01)).blame[0], expected, atol=1e-9)


def test_each_incomplete_row_comes_once_with_its_pattern(rng):
    missing = rng.random((200, 11)) < 0.1
    groups = list(by_pattern(missing))
    assert all((missing[rows] == pattern).all() for pattern, rows in groups)
    assert sorted(np.concatenate([rows for _, rows in groups])) == [*np.flatnonzero(missing.any(1))]
    assert len(groups) == len(np.unique(missing, axis=0)) - 1


def test_a_gross_error_does_not_tell_apart_columns_that_stand_together(rng):
    a, b, c = rng.uniform(50, 150, (3, 400))
    rows = np.column_stack([a, b, c, a + b, a + b + c]) + rng.normal(0, 0.5, (400, 5))
    found = cf.relations(rows).diagnose(rows[:1] + [1e6, 0, 0, 0, 0])
    assert found.blamed(0) == pytest.approx({"x1": 0.5, "x2": 0.5}, abs=0.05)


@pytest.mark.parametrize("k", [None, 4])
def test_a_fill_does_not_break_an_exact_relation(rng, k):
    rows = rng.normal(size=(2500, 4)) @ rng.normal(size=(4, 4))
    rows = np.column_stack([rows, rows[:, 0] + rows[:, 1]])
    model, new = cf.pca(rows[:500], k), rows[500:]
    new[:1000, 0] = new[1000:, 2] = np.nan
    assert model.diagnose(new).outliers.mean() < 0.02
    assert model.diagnose(new[1000:] + [0, 0, 0, 0, 1e-7]).outliers.all()


def test_a_huge_column_hides_no_fault_in_a_row_with_a_missing_value(rng):
    rows = np.c_[rng.normal(0, 1e11, 900), drawn(rng, 900)]
    model, new = cf.pca(rows[:600], 4), rows[600:]
    new[:, 1] = np.nan
    assert model.diagnose(new).outliers.mean() < 0.04
    new[:, 2] += 3
    assert model.diagnose(new).outliers.all()


@pytest.mark.parametrize(
    "extra", [lambda rows: np.ones(len(rows)), lambda rows: rows[:, 6:].sum(1)]
)
def test_an_exact_relation_between_other_columns_does_not_sway_the_blame(rng, extra):
    rows, bad = drawn(rng, 900), rng.integers(6, size=300)
    rows = np.column_stack([extra(rows), rows])
    model, new = cf.pca(rows[:600]), rows[600:]
    new[np.arange(300), bad + 1] += 3
    assert np.mean(model.diagnose(new).contributions.argmax(axis=1) == bad + 1) > 0.97


@pytest.mark.parametrize("bad", [0, 1])
def test_a_broken_exact_relation_is_blamed_on_the_cell_that_other_columns_refute(rng, bad):
    parts = rng.normal(100, 10, (800, 2))
    rows = np.column_stack([parts, parts.sum(axis=1), parts + rng.normal(0, 0.5, parts.shape)])
    model, new = cf.pca(rows[:500]), rows[500:]
    new[:, bad] += 30
    assert (model.diagnose(new).contributions[:, bad] > 0.9).all()
