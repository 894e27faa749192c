"""Which side of a surface is the positive one."""

import numpy as np
import pytest

import closefit as cf
from closefit.methods.geometry.compass import signs_without_a_viewpoint


def turned(rng, bearings, rises):
    """Normals with these bearings in degrees and these rises: as made, and as they are turned."""
    angles, rises = np.broadcast_arrays(np.radians(bearings), rises)
    runs = np.sqrt(1 - rises**2)
    normals = np.column_stack([runs * np.cos(angles), runs * np.sin(angles), rises])
    given = normals * rng.choice([-1, 1], (len(normals), 1))
    return normals, given * signs_without_a_viewpoint(given, 2)[:, None]


@pytest.mark.parametrize(("dip", "is_wall"), [(83, False), (85, True)])
def test_a_wall_is_steeper_than_84_degrees(rng, dip, is_wall):
    x, y = rng.uniform(size=(2, 20))
    plane = cf.fit_plane(np.column_stack([x, y, np.tan(np.radians(dip)) * x]))
    assert (plane.normal[2] < 0, np.isfinite(plane.lean)) == (is_wall, is_wall)


def test_a_floor_that_is_level_but_for_rounding_has_no_bearing():
    corners = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 1], [2, 1, 1]])
    assert np.isnan(cf.fit_plane(corners * [1, 1, 3e-16]).dip_direction)
    assert cf.fit_plane(corners * [1, 1, 1e-12]).dip_direction == pytest.approx(180)


@pytest.mark.parametrize("bearing", [-30, 0, 45, 90, 120])
def test_a_lone_wall_has_its_largest_entry_positive(rng, bearing):
    normals, found = turned(rng, np.full(50, bearing), rng.normal(0, 0.005, 50))
    np.testing.assert_array_equal(found, normals)


def test_a_curved_wall_of_few_points_is_not_torn(rng):
    normals, found = turned(rng, np.arange(102, 175, 10), 0.01)
    assert abs(np.vecdot(normals, found).mean()) == pytest.approx(1)


@pytest.mark.parametrize(("count", "thinning"), [(300, 1), (400_000, 1.05)])
def test_a_dome_faces_up_down_to_its_rim(rng, count, thinning):
    rises = rng.uniform(size=count) ** thinning
    _, found = turned(rng, rng.uniform(0, 360, count), rises)
    assert (found[rises > 0.11, 2] > 0).all()


def test_a_few_exact_wall_normals_agree_among_clutter(rng):
    bearings = np.r_[np.full(8, 20), rng.uniform(0, 360, 300)]
    _, found = turned(rng, bearings, np.r_[np.zeros(8), rng.uniform(size=300)])
    assert (found[:8] @ found[0] > 0).all()
