import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import closefit as cf
from tests.helpers import PEARSON, angle, assert_orthonormal, planted, reference

SURVEY = np.array([5e5, 5e6, 100])


def test_pearsons_line():
    line = cf.fit_line(PEARSON)
    assert_allclose(line.normal, [0.4789242860, 0.8778562116], atol=1e-10)
    assert_allclose(line.offset, -5.0775587556, atol=1e-10)
    assert_allclose([line.sum_squares, line.rms], [0.6185727594, 0.2487112300], atol=1e-10)
    assert "0.4789242860 x1 + 0.8778562116 x2 - 5.0775587556 = 0" in repr(line)
    assert_allclose(cf.fit_plane(PEARSON).normal, line.normal)


@pytest.mark.parametrize(
    "name", ["lin9", "lin12", "lin2d14", "lin2d24", "lin2d25", "pla6", "pla10", "pla16"]
)
@pytest.mark.parametrize("suffix", [".csv", ".ds"])
def test_matches_nist(name, suffix):
    path, nist = reference(f"nist_l2/{name}{suffix}")
    flat = cf.fit_plane(path) if "normal" in nist else cf.fit_line(path)
    key = "normal" if "normal" in nist else "direction"
    assert angle(getattr(flat, key), nist[key]) < 1e-12
    assert_allclose(flat.point, nist["point"], rtol=1e-14)
    assert_allclose(flat.sum_squares, nist["sum_sq_distance"], rtol=1e-7)


@given(st.integers(0, 999), st.integers(0, 4))
def test_distances_and_projections_agree_with_the_fit(seed, dim):
    rng = np.random.default_rng(seed)
    spreads = np.array([9, 5, 3, 1, 0.1])
    points, axes = planted(rng, 30, spreads, mean=20)
    flat = cf.fit_flat(points, dim)
    assert_orthonormal(np.vstack([flat.basis, flat.normals]))
    assert angle(flat.normals, axes[dim:]) < 1e-12
    assert_allclose(flat.sum_squares, 29 * np.sum(spreads[dim:] ** 2))
    assert_allclose(np.sum(flat.distance(points) ** 2), flat.sum_squares)
    feet = flat.project(points)
    assert_allclose(np.linalg.norm(points - feet, axis=1), flat.distance(points))
    assert_allclose(feet @ flat.normals.T + flat.offsets, 0, atol=1e-12)


def test_deviation_is_signed():
    plane = cf.fit_plane([[0, 0, 2], [1, 0, 2], [0, 3, 2], [5, 5, 2]])
    assert (plane.sum_squares, plane.offset) == (0.0, -2.0)
    assert_allclose(plane.deviation([[7, 7, 5], [0, 0, 1]]), [3, -1])
    assert plane.distance([0, 0, 1]) == 1
    with pytest.raises(cf.ClosefitError, match="no single normal"):
        cf.fit_line([[0, 0, 0], [1, 2, 3]]).deviation([[0, 0, 0]])


def test_the_printed_equation_holds_at_survey_coordinates(rng):
    points = planted(rng, 100, [30, 20, 1e-5], mean=SURVEY)[0]
    plane = cf.fit_plane(points)
    terms = repr(plane).splitlines()[2].replace("- ", "-").replace("+ ", "").split()
    values = points @ np.array(terms[0:6:2], float) + float(terms[6])
    assert_allclose(values, plane.deviation(points), atol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_tie_is_not_unique(offset):
    turns = np.arange(7) * 2 * np.pi / 7
    line = cf.fit_line(np.column_stack([np.cos(turns), np.sin(turns)]) + offset)
    assert not line.unique
    assert "not unique" in repr(line)
    assert cf.fit_line([[1, 0], [-1, 0], [0, 1 - 1e-9], [0, 1e-9 - 1]]).unique


def test_too_few_dimensions_are_refused():
    with pytest.raises(cf.ClosefitError, match="all in one place"):
        cf.fit_line(np.full((5, 3), 0.1))
    with pytest.raises(cf.ClosefitError, match="collinear"):
        cf.fit_plane([[0, 0, 0], [1, 2, 3]])
    with pytest.raises(cf.ClosefitError, match="from 0 to 1"):
        cf.fit_flat(PEARSON, 2)


def test_a_line_among_many_more_coordinates_than_points(rng):
    points = rng.normal(size=(4, 200))
    line = cf.fit_line(points)
    assert_orthonormal(np.vstack([line.basis, line.normals]))
    assert_allclose(np.sum(line.distance(points) ** 2), line.sum_squares)
