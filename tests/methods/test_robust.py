import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import closefit as cf
from tests.helpers import angle, reference


@pytest.mark.parametrize("shape", [(200, 6), (50, 300), (5000, 4)])
@pytest.mark.parametrize("scale", [False, True])
def test_robust_components_ignore_a_third_of_the_rows(rng, shape, scale):
    axes = np.linalg.qr(rng.normal(size=(shape[1], 3)))[0].T
    rows = rng.normal(size=(shape[0], 2)) * [6, 4] @ axes[:2] + rng.normal(0, 0.1, shape)
    bad = np.arange(shape[0]) % 3 == 0
    rows[bad] += 25 * axes[2] + 10 * axes[0]
    model = cf.pca(rows, 2, robust=True, scale=scale)
    assert not model.inliers[bad].any()
    assert model.inliers[~bad].mean() > 0.95
    assert model.diagnose(rows).outliers[bad].all()
    assert angle(model.components, cf.pca(rows[~bad], 2, scale=scale).components) < 0.1
    with threadpool_limits(1):
        assert_array_equal(cf.pca(rows, 2, robust=True, scale=scale).components, model.components)


@pytest.mark.parametrize("k", [2, None])
def test_hawkins_bradu_kass(k):
    path, _ = reference("outliers/hbk.csv")
    assert np.flatnonzero(cf.pca(path, k, robust=True).diagnose(path).outliers).tolist() == list(
        range(14)
    )
    assert np.flatnonzero(cf.pca(path, 2).diagnose(path).outliers).tolist() == [10, 11, 12, 13]


def test_giant_stars():
    path, expected = reference("outliers/stars_cyg.csv")
    found = cf.pca(path, 1, robust=True).diagnose(path).outliers
    assert (
        set(expected["known_outlier_rows"])
        <= set(np.flatnonzero(found) + 1)
        <= {7, 9, 11, 14, 20, 30, 34}
    )


@pytest.mark.parametrize("noise", [0.002, 0.004, 0.008])
@pytest.mark.parametrize("form", ["level", "sloping", "only z", "wall"])
def test_a_surface_stored_to_a_centimetre_keeps_its_points(rng, noise, form):
    points = np.c_[rng.uniform(0, 5, (2000, 2)), rng.normal(0, noise, 2000)]
    points[:, 2] += 0.002 * points[:, 0] * (form == "sloping") + 0.2 * (np.arange(2000) < 100)
    if form == "wall":
        points = points @ np.array([[1, 1, 0], [0, 0, 2**0.5], [1, -1, 0]]) / 2**0.5
    points += [5e5, 4e6, 100]
    points = np.c_[points[:, :2], points[:, 2].round(2)] if form == "only z" else points.round(2)
    flat = cf.fit_plane(points, robust=True)
    assert flat.inliers[100:].mean() > 0.98
    assert not flat.inliers[:100].any()
    assert flat.farthest == pytest.approx(flat.distance(points).max())


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"k": 2}, {"k": 2, "scale": True}])
def test_flags_and_ratings_are_no_outliers(rng, share, options):
    flagged = np.c_[rng.normal(size=(300, 3)), rng.random(300) < share]
    ratings = np.clip(rng.normal(rng.normal(4.2, 0.5, (300, 1)), 0.4, (300, 5)).round(), 1, 5)
    counts = rng.poisson(share + 0.3, (300, 4)) * 1.0
    for rows in flagged, ratings, counts:
        rows[:15, 0] += 30
        model = cf.pca(rows, robust=True, **options)
        assert model.inliers[15:].mean() > 0.95
        assert not model.inliers[:15].any()
        assert "times the limit" in repr(model)


@pytest.mark.parametrize("count", [300, 5000])
@pytest.mark.parametrize("pitch", [8, 30, 50])
def test_a_hip_roof_gives_one_face(rng, count, pitch):
    plan = rng.uniform(-1, 1, (count, 2)) * [7, 4]
    heights = ([7, 4] - np.abs(plan)).min(axis=1) * np.tan(np.radians(pitch))
    flat = cf.fit_plane(np.c_[plan, rng.normal(heights, 0.01)], robust=True)
    assert flat.dip == pytest.approx(pitch, abs=0.3)
    assert flat.rms < 0.015


@pytest.mark.parametrize("decimals", [2, 12])
@pytest.mark.parametrize("seed", range(4))
def test_a_room_gives_one_face(seed, decimals):
    rng, size = np.random.default_rng(seed), np.array([6, 4, 2.7])
    points = rng.random((6000, 3)) * size
    for face in range(6):
        points[face::6, face % 3] = rng.normal(size[face % 3] * (face // 3), 0.002, 1000)
    flat = cf.fit_plane(points.round(decimals), robust=True)
    assert flat.rms < 0.005
    assert 990 < flat.n < 1100


@pytest.mark.parametrize("seed", range(10))
def test_a_probed_or_warped_plate_is_one_face(seed):
    rng = np.random.default_rng(seed)
    x, y = np.divmod(np.arange(60 + 30 * seed), 3 + seed % 3) * np.array([[5], [40]])
    tilted = np.c_[x, y, rng.normal(0.4 * x, 0.002)]
    tilted[0, 2] += 0.1
    inliers = cf.fit_plane(tilted, robust=True).inliers
    assert inliers.mean() > 0.95 > inliers[0]
    plan = rng.uniform(-50, 50, (len(x), 2))
    warped = np.c_[plan, rng.normal(1e-5 * np.square(plan).sum(axis=1), 1e-3)]
    assert cf.fit_plane(warped, robust=True).inliers.mean() > 0.9


def test_a_robust_zone_says_what_it_set_aside(rng):
    points = np.c_[rng.uniform(0, 100, (200, 2)), rng.uniform(0, 1e-5, 200)]
    points[:3, 2] = 0.01, 0.02, 0.5
    assert "3 points, the farthest 0.5 from" in repr(cf.minimum_zone(points, 2, robust=True))


@pytest.mark.parametrize("scale", [False, True])
def test_uneven_levels_stay_and_a_fault_in_a_constant_column_goes(rng, scale):
    for levels, shares in ([0, 1, 5, 10], [0.7, 0.1, 0.1, 0.1]), ([0, 10, 20, 50], None):
        rows = np.c_[rng.choice(levels, (500, 4), p=shares), np.zeros(500)]
        rows[:5, 4] = 9999
        inliers = cf.pca(rows, 2, robust=True, scale=scale).inliers
        assert inliers.mean() > 0.95 > inliers[:5].max()


@pytest.mark.parametrize("count", [600, 20_000])
@pytest.mark.parametrize("noise", [0.02, 0.03])
def test_a_low_and_noisy_roof_gives_one_face(rng, count, noise):
    plan = rng.uniform(-5, 5, (count, 2))
    flat = cf.fit_plane(
        np.c_[plan, rng.normal(-0.15 * np.abs(plan).max(axis=1), noise)], robust=True
    )
    assert flat.dip == pytest.approx(8.53, abs=1)
    assert flat.rms < 1.3 * noise
    dome = np.c_[plan, rng.normal(-0.02 * np.square(plan).sum(axis=1), noise)]
    assert cf.fit_plane(dome, robust=True).inliers.mean() > 0.9


def test_sigma_on_the_command_line(closefit, tmp_path, rng):
    points, sigma = rng.normal(size=(40, 3)) * [5, 5, 0.1], rng.uniform(0.05, 0.2, 40)
    np.savetxt(
        path := tmp_path / "a.csv",
        np.c_[points, sigma],
        "%.17g",
        ",",
        header="x,y,z,sd",
        comments="",
    )
    for flag, stated in ("sd", sigma), (0.1, 0.1):
        found = closefit(
            "fit", "plane", path, "--sigma", flag, "--columns", "x,y,z", "--json"
        ).json()
        assert found["point"] == pytest.approx(cf.fit_plane(points, sigma=stated).point)
