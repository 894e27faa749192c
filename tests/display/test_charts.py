"""Which chart is drawn, and what it says."""

import numpy as np
import pandas as pd
import pytest

import closefit as cf
from closefit.display import number, percent, with_error
from .test_reports import Page


def notes(chart):
    return " ".join(chart.to_dict()["title"].get("subtitle", []))


@pytest.mark.parametrize(
    ("noise", "title"), [(0.015, "Deviations from the line"), (0.025, "Closest line")]
)
def test_a_line_is_magnified_if_its_points_look_straight(noise, title):
    points = np.array([[-1, 1], [-1, -1], [1, 1], [1, -1]]) * [1, noise]
    assert cf.fit_line(points).plot(points).title.text == title


@pytest.mark.parametrize(("dip", "across"), [(29, "x"), (31, "Along the face")])
def test_a_plane_is_drawn_in_plan_up_to_a_dip_of_30_degrees(rng, dip, across):
    points = pd.DataFrame(rng.normal(size=(20, 2)), columns=["x", "y"])
    points["z"] = np.tan(np.radians(dip)) * points.x
    spec = cf.fit_plane(points).plot(points).to_dict()
    assert spec["layer"][0]["encoding"]["x"]["title"] == across


@pytest.mark.parametrize(("slope", "compares"), [(0.18, 0), (0.22, 1), (4.8, 1), (5.2, 0)])
def test_only_methods_with_a_slope_near_one_are_compared(rng, slope, compares):
    x = np.linspace(-1, 1, 30)
    y = rng.normal(slope * x, 0.001)
    assert ("line of identity" in notes(cf.deming(x, y).plot(x, y))) == compares


@pytest.mark.parametrize(("largest", "is_relative"), [(2.8, False), (3.2, True)])
def test_differences_have_limits_and_are_relative_over_a_wide_range(tmp_path, largest, is_relative):
    old = np.linspace(1, largest, 30)
    frame = pd.DataFrame({"old": old, "new": old + 0.01 * (-1) ** np.arange(30)})
    cf.deming(frame, "new").report(tmp_path / "report.html", frame)
    charts = Page(tmp_path / "report.html").charts
    assert ("Relative differences" in charts) == is_relative
    assert charts["Differences"]["title"]["subtitle"][1].endswith("-0.0199 to 0.0199")


@pytest.mark.parametrize(("rows", "is_sampled"), [(2750, False), (2751, True)])
def test_many_rows_are_sampled(rng, rows, is_sampled):
    X = rng.normal(size=(rows, 2))
    assert ("sampled" in notes(cf.pca(X).plot.scores(X))) == is_sampled


@pytest.mark.parametrize(("rows", "is_sampled"), [(5000, False), (6000, True)])
def test_a_large_calibration_says_that_its_rows_are_not_held_out(rng, rows, is_sampled):
    X = rng.normal(size=(rows, 3))
    model = cf.pcr(X, rng.normal(X.sum(axis=1)))
    assert ("changes nothing" in notes(model.plot.held_out())) == is_sampled


@pytest.mark.parametrize("drifts", [False, True])
@pytest.mark.parametrize(("rows", "is_sampled"), [(60, False), (4000, False), (6000, True)])
def test_counts_do_not_make_a_calibration_large(rng, rows, is_sampled, drifts):
    X = rng.normal(size=(rows, 3))
    y = rng.normal(X.sum(axis=1))
    if drifts:
        y += 2 * np.sin(np.arange(rows) / 5)
    model = cf.pcr(X, y, counts=np.full(rows, 100))
    assert bool(model.validation.serial_correlation) == drifts
    assert ("changes nothing" in notes(model.plot.held_out())) == is_sampled


def test_numbers_have_the_digits_that_they_deserve():
    shares = [0, 0.0004, 0.0006, 0.9994, 1 - 1e-9, 1 - 1e-15]
    assert [*map(percent, shares)] == ["0.0%", "<0.1%", "0.1%", "99.9%", ">99.9%", "100.0%"]
    values = [-0.0, 7, np.int64(7), 123456, 1234567]
    assert [number(value, 2) for value in values] == ["0", "7", "7", "120000", "1.2e+06"]
    assert [with_error(2e-4, 3e-6), with_error(2e-5, 3e-7)] == ["0.000200(3)", "2.00(3)e-5"]
