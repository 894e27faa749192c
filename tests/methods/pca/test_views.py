"""When the printout and the report of components make a remark, and when they keep quiet."""

import numpy as np
import pytest

import closefit as cf
from closefit.inputs import open_source
from closefit.sources import UNWEIGHTED
from tests.helpers import planted


def report_on(model, rows):
    """The report's contents, without the cost of a page."""
    return model._report(open_source(rows), None, UNWEIGHTED)


def findings(model, rows):
    return " ".join(map(str, report_on(model, rows).findings))


@pytest.mark.parametrize(("dropped", "is_suggested"), [(3, False), (8, True)])
def test_imputing_is_suggested_if_many_rows_were_dropped(rng, dropped, is_suggested):
    rows = rng.normal(size=(100, 3))
    rows[:dropped, 0] = np.nan
    assert ('missing="impute"' in repr(cf.pca(rows))) == is_suggested


@pytest.mark.parametrize(("difference", "is_tied"), [(1e-13, True), (1e-8, False)])
def test_variances_are_tied_if_they_agree_to_their_digits(rng, difference, is_tied):
    rows = planted(rng, 50, [2 + difference, 2, 1])[0]
    assert ("are tied" in repr(cf.pca(rows))) == is_tied


@pytest.mark.parametrize(
    ("variances", "swamps"),
    [([85, 10, 5], False), ([95, 3, 2], True), ([95, 5], False), ([99, 1], True)],
)
def test_a_column_that_swamps_the_rest_is_named(rng, variances, swamps):
    rows = planted(rng, 50, np.ones(len(variances)))[0] * np.sqrt(variances)
    assert ("swamps" in repr(cf.pca(rows))) == swamps


def test_a_component_is_described_by_its_strong_columns_only(rng):
    rows = rng.normal(size=(500, 1)) * [3, 3, 0.3] + rng.normal(size=(500, 3))
    overview = report_on(cf.pca(rows, 1), rows).findings[0]
    assert ("x1" in overview, "x2" in overview, "x3" in overview) == (True, True, False)


@pytest.mark.parametrize(("size", "is_said"), [(5, False), (30, True)])
def test_a_row_that_makes_a_component_is_named(rng, size, is_said):
    rows = rng.normal(size=(200, 4))
    rows[7] = [size, 0, 0, 0]
    text = findings(cf.pca(rows * [5, 3, 1, 1], 2), rows * [5, 3, 1, 1])
    assert "The oddest: row 8," in text
    assert ("largely row 8 alone" in text) == is_said


@pytest.mark.parametrize(("size", "is_said"), [(0, False), (9, True)])
def test_a_far_row_may_hide_an_equation(rng, size, is_said):
    rows = rng.normal(size=(600, 3)) * [3, 2, 1]
    rows[7, 2] += size
    assert ("searches without the outliers" in findings(cf.pca(rows, 2), rows)) == is_said


def test_a_fault_shows_even_if_it_has_made_a_component(rng):
    rows = rng.normal(rng.normal(size=(60, 1)) * np.linspace(1, 2, 100), 0.01)
    rows[7, 40] += 5
    specs = [chart.to_dict(validate=False) for chart in report_on(cf.pca(rows, 2), rows).charts]
    (spec,) = (spec for spec in specs if spec["title"]["text"] == "Where odd rows differ")
    tables = spec["datasets"].values()
    curves = [point for table in tables for point in table if "series" in point]
    assert max(point["y"] for point in curves) > 4.5
    assert min(point["y"] for point in curves) > -0.2


@pytest.mark.parametrize(
    ("order", "count", "is_series"),
    [("drift", 300, True), ("drift", 40, False), ("mixed", 300, False), ("replicates", 300, False)],
)
def test_rows_without_times_are_watched_in_order_if_they_drift(rng, order, count, is_series):
    turns = np.linspace(0, 2 * np.pi, count)
    scores = np.column_stack([3 * np.cos(turns), 2 * np.sin(turns)])
    if order == "mixed":
        scores = rng.permutation(scores)
    elif order == "replicates":
        scores = np.repeat(rng.permutation(scores)[::4], 4, axis=0)
    rows = rng.normal(scores @ rng.normal(size=(2, 6)), 0.1)
    model = cf.pca(rows, 2)
    rows[20:30, 3] += 1
    assert ("episode" in findings(model, rows).lower()) == is_series
