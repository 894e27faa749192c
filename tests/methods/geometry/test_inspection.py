import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import closefit as cf
from closefit.methods.geometry import zone as zones
from tests.helpers import ROOT

X, Y = np.mgrid[:5, :5].reshape(2, -1)
PLATE = np.column_stack([X, Y, 0.007 * (-1.0) ** (X + Y)])


def floor(rng, count=60):
    return rng.normal(size=(count, 3)) * [5, 3, 0.001]


def test_a_part_fails_by_its_points_or_by_its_zone():
    plane = cf.fit_plane(PLATE)
    plain = plane.inspect(PLATE)
    assert (plain.passes, plain.out, plain.zone, plain.blunder) == (True, 0, None, None)
    assert_allclose(plain.peak_to_valley, 0.014)
    assert plane.inspect(PLATE, tolerance=0.01).passes
    tight = plane.inspect(PLATE, tolerance=0.007)
    assert (tight.passes, tight.out) == (False, 12)
    zoned = plane.inspect(PLATE, tolerance=0.01, zone=True)
    assert (zoned.passes, zoned.out) == (False, 0)
    assert "It fails: the flatness of 0.014 is above 0.01, and 0 points" in repr(zoned)
    assert "It fails" in zoned._repr_html_()


def test_other_points_and_streams_are_judged_too(rng):
    plane, other = cf.fit_plane(floor(rng)), floor(rng) + [0, 0, 1]
    for points in other, iter([other[:20], other[20:]]):
        found = plane.inspect(points, tolerance=0.1, zone=True)
        assert (found.out, found.blunder) == (60, None)
        assert found.zone.width == cf.minimum_zone(other, 2).width


def test_a_zone_is_held_to_a_datum(rng):
    top, datum = floor(rng) + [0, 0, 1], cf.fit_plane(PLATE)
    found = cf.fit_plane(top).inspect(top, parallel_to=datum)
    assert (found.zone.name, found.zone.width) == ("Parallelism", pytest.approx(np.ptp(top[:, 2])))


def test_outliers_are_out_and_points_of_no_weight_are_not(rng):
    points = floor(rng)
    points[:5, 2] += 1
    clean = cf.minimum_zone(points[5:], 2).width
    robust = cf.fit_plane(points, robust=True).inspect(points, tolerance=0.1, zone=True)
    weights = np.arange(60) >= 5
    fit = cf.fit_plane(points, weights=weights)
    weighted = fit.inspect(points, tolerance=0.1, zone=True, weights=weights)
    assert (robust.out, weighted.out) == (5, 0)
    assert_allclose([robust.zone.width, weighted.zone.width], clean)
    assert max(robust.peak_to_valley, weighted.peak_to_valley) < 0.01


def test_a_blunder_has_its_row_its_label_and_its_cost(rng):
    frame = pd.DataFrame(floor(rng), columns=list("xyz")).assign(id=[f"P{i}" for i in range(60)])
    frame.loc[11, "z"] = 0.1
    plane = cf.fit_plane(frame)
    found = plane.inspect(frame)
    assert found.blunder == (11, "P11", pytest.approx(cf.fit_plane(frame.drop(11)).rms))
    assert "without row 11 (P11, counting from 0)" in repr(found)
    assert plane.inspect(frame, blunder=False).blunder is None


def test_a_point_of_little_weight_is_no_blunder(rng):
    points, weights = floor(rng), np.r_[0.01, np.ones(59)] / 60
    points[0, 2] = 0.5
    assert cf.fit_plane(points, weights=weights).inspect(points, weights=weights).blunder is None


def test_what_cannot_be_judged_is_refused():
    plane = cf.fit_plane(PLATE)
    for shape, options, message in [
        (cf.fit_flat(PLATE, 0), {"zone": True}, "a point has no minimum zone"),
        (cf.fit_line(PLATE * [2, 1, 1]), {"parallel_to": plane}, "only the zone of a face"),
        (plane, {"parallel_to": plane, "perpendicular_to": plane}, "one datum"),
        (plane, {"parallel_to": [0, 0, 1]}, "one datum"),
        (plane, {"tolerance": 0}, "tolerance=0 is impossible"),
    ]:
        with pytest.raises(cf.ClosefitError, match=message):
            shape.inspect(PLATE, **options)


def test_the_report_leads_with_the_verdict_and_searches_no_zone_again(tmp_path, monkeypatch):
    found = cf.fit_plane(PLATE).inspect(PLATE, tolerance=0.01, zone=True)
    monkeypatch.delattr(zones, "thinnest_slab")
    found.report(tmp_path / "plate.html", PLATE)
    page = (tmp_path / "plate.html").read_text("utf-8")
    assert page.index("It fails") < page.index("Flatness by minimum zone: 0.014")


def test_a_point_that_stands_out_but_does_no_harm_is_no_blunder(rng):
    points = floor(rng, 100)
    points[0] = 0, 0, 0.007
    assert cf.fit_plane(points).inspect(points).blunder is None
    points[0] = 0, 0, 0.013
    assert cf.fit_plane(points).inspect(points).blunder.row == 0


def test_a_blunder_is_found_in_float32_but_not_in_its_rounding(rng):
    points = (floor(rng) * [1, 1, 0] + 100).astype(np.float32)
    points[0, 2] += 1e-4
    assert cf.fit_plane(points).inspect(points).blunder is None
    points[0, 2] += 0.1
    assert cf.fit_plane(points).inspect(points).blunder.row == 0


def test_an_inspection_gives_the_json_that_the_command_prints(closefit):
    points = ROOT / "examples" / "pearson.csv"
    printed = closefit("fit", "line", points, "--zone", "--tolerance", 1, "--json").out
    assert (
        cf.fit_line(points).inspect(points, tolerance=1.0, zone=True).to_json() == printed.strip()
    )


def test_the_outliers_of_a_robust_fit_are_not_left_out_of_another_part(rng):
    first = np.column_stack([rng.uniform(0, 100, (40, 2)), rng.normal(0, 0.001, 40)])
    first[5, 2] = 1
    fit, second = cf.fit_plane(first, robust=True), first.copy()
    second[5, 2] = 0.009
    assert fit.inspect(first).without_outliers
    assert fit.inspect(first).peak_to_valley < 0.01
    found = fit.inspect(second)
    assert found.peak_to_valley == pytest.approx(np.ptp(fit.deviation(second)))
    assert "outliers" not in repr(found)


def test_points_that_cannot_be_judged_are_counted_and_never_pass_alone(rng):
    points = rng.normal(size=(9, 3)) * [9, 9, 0.01]
    fit = cf.fit_plane(points)
    points[:7, 2] = np.nan
    assert "Left out: 7 points" in repr(fit.inspect(points, tolerance=1))
    for call in (
        lambda: fit.inspect(points[:7], tolerance=1),
        lambda: fit.peak_to_valley(points[:7]),
    ):
        with pytest.raises(cf.ClosefitError, match="no point can be judged"):
            call()


def test_a_report_shows_an_inspection_and_refuses_what_it_cannot_show(rng, tmp_path):
    points, path = rng.normal(size=(9, 3)) * [9, 9, 0.01], tmp_path / "r.html"
    fit = cf.fit_plane(points)
    fit.report(path, also=fit.inspect(points, tolerance=1e-4))
    assert "It fails" in path.read_text("utf-8")
    with pytest.raises(cf.ClosefitError, match="cannot show a list"):
        fit.report(path, also=[["A sentence."]])
