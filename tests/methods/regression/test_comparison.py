import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import closefit as cf
from tests.helpers import PENGUINS, assert_rate, reference


def by_the_paper(x, y):
    i, j = np.triu_indices(len(x), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = (y[j] - y[i]) / (x[j] - x[i])
    slopes = np.sort(slopes[(slopes != -1) & ~np.isnan(slopes)])
    n, middle = len(x), (len(slopes) - 1) / 2 + np.sum(slopes < -1)
    reach = round(1.959964 * np.sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2
    ranks = middle + np.array([0, -reach, reach])
    ends = slopes[np.array([np.floor(ranks), np.ceil(ranks)], int)]
    return np.tan(np.arctan(ends).mean(axis=0))


@pytest.mark.parametrize("count", [12, 61, 1800])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_passing_bablok_is_the_shifted_median_of_slopes(rng, count, decimals):
    x, y = (rng.uniform(0, 30, count) * np.c_[[1, 1.1]] + rng.normal(size=(2, count))).round(
        decimals
    )
    line = cf.passing_bablok(x, y)
    assert_allclose([line.slope, *line.slope_interval()], by_the_paper(x, y))
    assert_allclose(line.intercept, np.median(y - line.slope * x), atol=1e-12)
    assert_allclose(cf.passing_bablok(y, x).slope, 1 / line.slope)


@pytest.mark.parametrize("errors", ["constant", "proportional", "heavy", "rounded"])
@pytest.mark.parametrize("count", [25, 150])
def test_its_intervals_cover(rng, errors, count):
    hits = []
    for _ in range(250):
        true = rng.lognormal(1, 0.6, count)
        noise = rng.standard_t(3, (2, count)) if errors == "heavy" else rng.normal(size=(2, count))
        x, y = true + noise * (0.05 * true if errors == "proportional" else 0.15)
        line = cf.passing_bablok(*np.round([x, y], 1 if errors == "rounded" else 12))
        _, lower, upper = line.bias([1.5, 3, 7])
        hits.append([abs(line.slope - 1) <= 2 * line.slope_error, *(lower < 0) & (upper > 0)])
        hits[-1] += [line._identity[0]]
    assert_rate(hits, 0.95)


@pytest.mark.parametrize("proportional", [False, True])
def test_its_intervals_are_widened_on_skewed_values(rng, proportional):
    lines = []
    for true in rng.lognormal(0, 1, (400, 120)):
        x, y = rng.normal(true, 0.04 * (true if proportional else 1.6), (2, 120))
        lines.append(cf.passing_bablok(x, y))
    assert np.mean([line._identity for line in lines], axis=0).min() > 0.915
    assert np.mean(["1983 paper" in repr(line) for line in lines]) > 0.5


@pytest.mark.usefixtures("one_thread")
def test_many_pairs_take_little_memory(rng):
    x, y = rng.uniform(1, 9, 20_000) + rng.normal(0, 0.1, (2, 20_000))
    tracemalloc.start()
    line = cf.passing_bablok(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 100e6, line.slope) == (True, pytest.approx(1, abs=0.003))


def test_refusals(rng):
    x = np.arange(9.0)
    with pytest.raises(cf.ClosefitError, match="does not rise"):
        cf.passing_bablok(x, -x)
    with pytest.raises(cf.ClosefitError, match="at most 50,000"):
        cf.passing_bablok(*rng.normal(size=(2, 50_001)))
    assert cf.passing_bablok([1, 2, 3], [1, 2.2, 3]).slope_interval() == (-np.inf, np.inf)


def test_creatinine():
    path, _ = reference("errors_in_variables/creatinine.csv")
    mcr, y = json.loads(path.with_suffix(".bias.json").read_text()), "plasma.crea"
    lines = cf.deming(path, y), cf.deming(path, y, weighted=True), cf.passing_bablok(path, y)
    for line, expected in zip(lines, map(mcr.get, ["Deming", "WDeming", "PaBa"]), strict=True):
        assert_allclose([line.slope, *line.slope_interval()], expected["slope"], rtol=1e-8)
        assert_allclose([line.intercept, *line.intercept_interval()], expected["intercept"], 1e-8)
        for at, *bias in expected.get("bias", []):
            assert_allclose(line.bias(at), bias, atol=1e-8)
    assert "A slope of 1 is within its 95% interval, and an intercept of 0 is outside" in repr(line)


def test_the_command_gives_bias_and_inverts(closefit, rng, tmp_path):
    x = rng.uniform(1, 9, 40)
    table, saved = pd.DataFrame({"old": x, "new": 1.1 * x + rng.normal(0, 0.1, 40)}), tmp_path / "m"
    table.to_csv(path := tmp_path / "t.csv", index=False)
    flags = ["--y", "new", "--method", "passing-bablok", "--at", "2,5"]
    assert "Bias of new" in closefit("regress", path, *flags, "--save", saved).out
    line, found = cf.load(saved), closefit("regress", path, *flags, "--json").json()
    assert (found["agrees"], found["bias"][1]) == (False, {"at": 5, **line.bias(5)._asdict()})
    closefit("apply", saved, path, "--invert", "--sy", 0.1, "-o", tmp_path / "x.csv")
    written = pd.read_csv(tmp_path / "x.csv")
    assert_allclose(written.predicted_old, line.invert(table.new))
    assert_allclose(written.std_error, line.invert_error(table.new, 0.1))


def test_the_library_gives_the_commands_bias_table_and_report(closefit, tmp_path):
    flags = ["--y", "y", "--method", "deming", "--at", "0,5", "--report", tmp_path / "command.html"]
    path = Path(PENGUINS).with_name("pearson.csv")
    printed = closefit("regress", path, *flags).out
    line = cf.deming(path, "y")
    table = line.bias_table([0, 5])
    assert printed == f"{line!r}\n\n{table!r}\n"
    line.report(tmp_path / "library.html", path, also=[table])
    for page in "command.html", "library.html":
        assert "The bias of y against x is 5.78 at 0 (95%" in (tmp_path / page).read_text("utf-8")
    assert "90% interval" in line.bias_table(5, 0.9)._repr_html_()
    with pytest.raises(cf.ClosefitError, match="no decision level"):
        line.bias_table([])


def test_coarse_values_hide_no_bias(rng):
    true = rng.uniform(0.5, 2, (60, 80))
    pairs = np.round([true, true + 0.04] + rng.normal(0, 0.04, (2, 60, 80)), 1)
    lines = list(map(cf.passing_bablok, *pairs))
    assert np.mean([line.bias(1.2).upper > 0.04 for line in lines]) > 0.9
    assert "too coarse" in repr(lines[0])


def alike(rng, count):
    """Two methods that agree, each with errors of SD 0.2 over the whole range."""
    return rng.normal(rng.uniform(0, 10, count), 0.2, (2, count))


def test_the_papers_slope_interval_is_seldom_widened_where_errors_are_alike(rng):
    lines = [cf.passing_bablok(*alike(rng, 100)) for _ in range(200)]
    assert np.mean(["for the slope. On such points" in repr(line) for line in lines]) < 0.09


def test_the_heights_error_is_that_of_a_median(rng):
    errors = [cf.passing_bablok(*alike(rng, 400)).height_error for _ in range(30)]
    residual_sd = 0.2 * np.sqrt(2)
    assert_allclose(np.mean(errors), residual_sd * np.sqrt(np.pi / 2 / 400), rtol=0.08)


def test_one_outlier_among_few_points_does_not_set_the_heights_error(rng):
    x, y = alike(rng, 8)
    y[np.argsort(x)[4]] += 100
    assert cf.passing_bablok(x, y).height_error < 0.5


def coarse(rng, count, noise, bias):
    """Two methods that are read to a tenth."""
    true = rng.uniform(0.5, 3, count)
    return np.round(rng.normal([true, true + bias], noise), 1)


def test_tenths_are_as_coarse_as_whole_numbers(rng):
    """A tenth has no exact float, so points on the line miss it by a rounding."""
    for _ in range(10):
        tenths = coarse(rng, 80, noise=0.05, bias=0.1)
        whole = cf.passing_bablok(*np.round(10 * tenths))
        assert_allclose(10 * cf.passing_bablok(*tenths).height_error, whole.height_error, rtol=0.1)


def test_noise_counts_even_if_all_the_points_that_decide_the_median_are_on_the_line(rng):
    """This bias is among the hardest to cover: the step's error alone does so 6 times in 10."""
    lines = [cf.passing_bablok(*coarse(rng, 600, noise=0.11, bias=0.035)) for _ in range(60)]
    assert np.mean([line.bias(1.75).upper > 0.035 for line in lines]) > 0.72
