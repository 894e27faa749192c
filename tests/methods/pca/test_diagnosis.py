"""Diagnosis, gaps and robust fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import closefit as cf
from closefit.methods.pca.few_rows import q_law_of_few_rows
from tests.helpers import PENGUINS, planted, reference


@pytest.mark.parametrize("alpha", [0.01, 0.05])
@pytest.mark.parametrize(("count", "k"), [(1000, 3), (150, 3), (1000, 11), (1000, 12)])
@pytest.mark.parametrize("training", [False, True])
def test_false_alarms_are_as_stated(rng, alpha, count, k, training):
    rates, spreads = [], np.r_[9, 6, 4, np.geomspace(1, 0.3, 9)]
    for _ in range(20_000 // count):
        rows, fresh = rng.normal(size=(2, count, 12)) * spreads
        rates.append(
            cf.pca(rows, k)
            .diagnose(rows if training else fresh, alpha, training=training)
            .outliers.mean()
        )
    assert abs(np.mean(rates) / alpha - 1) < 1 / 3


def test_limits_where_only_leading_components_are_known(rng):
    rows = rng.normal(size=(20_000, 60)) / np.sqrt(np.arange(1, 61))
    assert abs(cf.NeuralPCA(4).fit(rows).model().diagnose(rows).outliers.mean() / 0.01 - 1) < 1 / 3


def test_a_point_off_the_plane_has_the_largest_q_and_its_column_the_blame(rng):
    rows = planted(rng, 300, [9, 5, 3, *[0.1] * 5])[0]
    model = cf.pca(rows, 3)
    rows[7] = 10 * model.dropped_components[0]
    rows[9, 5] += 4
    found = model.diagnose(rows)
    assert (found.q.argmax(), next(iter(found.blamed(9)))) == (7, "x6")
    assert found.outliers[[7, 9]].all()
    assert_allclose(found.contributions.sum(axis=1), 1)
    assert "x6" in repr(found)


def test_an_exact_relation_flags_only_its_breach(rng):
    rows = rng.integers(0, 99, (200, 2)) @ [[1, 0, 1], [0, 1, 1]] + 1e6
    found = cf.pca(rows).diagnose(np.vstack([rows, rows[0] + [0, 0, 1e-3], [np.nan] * 3]))
    assert np.flatnonzero(found.outliers).tolist() == [200]


@pytest.mark.parametrize("name", ["d00", "d00_te", "d01_te", "d04_te", "d05_te", "d11_te"])
def test_tennessee_eastman(name):
    model = cf.pca(reference("monitoring/tep_d00.csv")[0], 11, scale=True)
    path, expected = reference(f"monitoring/tep_{name}.csv")
    found = model.diagnose(path, alpha=0.02)
    assert_allclose([found.t2, found.q], [expected["t2"], expected["q"]], rtol=1e-9)
    limits = expected["limits_99"]
    assert found.t2_limit == pytest.approx(limits["t2"], rel=1e-9)
    assert model.diagnose(path, 0.02, training=True).q_limit == pytest.approx(limits["q"], rel=1e-9)
    assert 1 < found.q_limit / limits["q"] < 1.06  # as rows held out have a larger Q


def test_check_lists_rows_and_sets_the_status(closefit, tmp_path):
    frame = pd.read_csv(PENGUINS).dropna(subset="body_mass_g")[:40].reset_index(drop=True)
    closefit("pca", PENGUINS, "-k", 2, "--scale", "--save", tmp_path / "model")
    frame.to_csv(tmp_path / "new.csv", index=False)
    assert (
        "0 of 40"
        in closefit("check", tmp_path / "model", tmp_path / "new.csv", "--alpha", 1e-4).out
    )
    frame.loc[11, "flipper_length_mm"] = 260
    frame.to_csv(tmp_path / "new.csv", index=False)
    arguments = ["check", tmp_path / "model", tmp_path / "new.csv", "--alpha", 1e-4]
    assert "flipper_length_mm" in closefit(*arguments, status=1).out
    assert [row["row"] for row in closefit(*arguments, "--json", status=1).json()["outliers"]] == [
        12
    ]


def test_check_fails_on_dead_sensors(closefit, tmp_path):
    frame = pd.read_csv(PENGUINS).dropna()[:40]
    cf.pca(PENGUINS, 2, scale=True).save(tmp_path / "model")
    arguments = ["check", tmp_path / "model", tmp_path / "new.csv", "--alpha", 1e-5]
    frame.assign(body_mass_g=np.nan).to_csv(tmp_path / "new.csv", index=False)
    assert '"body_mass_g" (40)' in closefit(*arguments).out
    frame.assign(body_mass_g=np.nan, bill_depth_mm=np.nan, bill_length_mm=np.nan).to_csv(
        tmp_path / "new.csv", index=False
    )
    found = closefit(*arguments, "--json", status=1).json()
    assert (found["empty"], len(found["gaps"]), found["outliers"]) == (40, 3, [])


@pytest.mark.parametrize("count", [5, 60_000])
def test_check_fails_on_a_line_of_separators(closefit, tmp_path, write, rng, count):
    cf.pca(pd.DataFrame(rng.normal(size=(99, 3)), columns=list("abc")), 2).save(tmp_path / "model")
    rows = "0.12345,0.2345,0.1111\n" * count
    path = write(f"a,b,c\n{rows},,\n\n{rows},,\n,,\n")
    found = closefit("check", tmp_path / "model", path, "--json", status=1).json()
    assert (found["n"], found["empty"]) == (2 * count + 1, 1)
    assert len(cf.read(path).to_numpy()) == 2 * count


def test_a_learner_fills_no_positive_column_below_zero(write, tmp_path, rng):
    x = rng.uniform(0, 10, 500)
    learner = cf.NeuralPCA(1).fit(pd.DataFrame({"a": x, "b": x + 0.1 + rng.random(500)}))
    path = write("a,b\n" + "1.5,2.5\n2.5,3.25\n" * 5 + "-30,\n")
    learner.apply(path, tmp_path / "filled.csv", impute=True)
    assert pd.read_csv(tmp_path / "filled.csv")["b"].iloc[-1] == 1.25


@pytest.mark.parametrize(("count", "width", "k"), [(50, 10, 5), (100, 20, 10), (22, 20, 1)])
def test_q_keeps_its_rate_in_new_rows_of_a_small_fit(rng, count, width, k):
    deviations = np.r_[np.geomspace(9, 4, k), np.ones(width - k)]
    new = rng.normal(size=(1000, width)) * deviations
    rates = []
    for rows in rng.normal(size=(20, count, width)) * deviations:
        found = cf.pca(rows, k).diagnose(new, alpha=0.1)
        rates.append(np.mean(found.q > found.q_limit))
    assert 0.035 < np.mean(rates) < 0.08  # Q has half of alpha


def test_many_rows_get_the_textbook_limit_of_q(rng):
    rows = planted(rng, 500, [9, 5, 1, 1, 0.5])[0]
    model = cf.pca(rows, 2)
    assert model.diagnose(rows).q_limit == model.diagnose(rows, training=True).q_limit


def test_q_of_few_rows_does_not_depend_on_how_strong_a_clear_component_is():
    limits = [
        q_law_of_few_rows(np.r_[strong, np.ones(26)], 3, 30, training=False)(0.01)
        for strong in ([3e3, 2e3, 1e3], [1e3, 1e3, 1e3], [1e18, 1e16, 1e14])
    ]
    assert_allclose(limits, limits[0], rtol=0.01)


def test_q_of_few_rows_has_a_limit_where_all_variances_are_tied():
    assert 26 < q_law_of_few_rows(np.ones(29), 3, 30, training=False)(0.01) < 40


def test_grouping_the_small_variances_leaves_the_limit_of_q(monkeypatch):
    variances = 1 / np.arange(1, 200)
    grouped = q_law_of_few_rows(variances, 3, 200, training=False)(0.01)
    monkeypatch.setattr("closefit.methods.pca.few_rows._grouped", lambda v, k: (v, np.ones(len(v))))
    assert_allclose(grouped, q_law_of_few_rows(variances, 3, 200, training=False)(0.01), 0.03)


def test_rounding_breaks_no_exact_relation_even_in_far_rows(rng):
    mixing = np.array([[1, 0, 1], [0, 1, 1]])
    model = cf.pca(rng.normal(size=(200, 2)) @ mixing)
    found = model.diagnose(30 * rng.normal(size=(200, 2)) @ mixing)
    assert (found.q < found.q_limit).all()


def test_a_learner_of_exactly_flat_rows_sees_a_tiny_breach():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 9))
        assert cf.NeuralPCA(2).fit(rows, 3).model().diagnose(rows).q_limit < 1e-20


def test_a_row_is_judged_when_its_missing_value_was_nearly_all_of_q():
    for seed in range(10):
        rows = np.random.default_rng(seed).normal(size=(400, 5)) * [0.001, 1, 1, 1, 1]
        model = cf.pca(rows, 4)
        rows[:, 0] = np.nan
        found = model.diagnose(rows)
        assert np.mean(found.outliers | found.unjudged) < 0.03


def test_the_twin_of_a_missing_column_is_not_blamed_for_rounding(rng):
    for rows in rng.normal(size=(10, 400, 6)):
        rows[:, 1] = rows[:, 0]
        rows[:, 5] = rng.normal(rows[:, 2:5].sum(axis=1), 0.01)
        wrong = rows[:40] + [np.nan, 0, 30, 0, 0, 0]
        assert cf.pca(rows, 5).diagnose(wrong).contributions[:, 1].max() < 0.01
