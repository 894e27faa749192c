import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.spatial.transform import Rotation

import closefit as cf
from tests.helpers import ROOT, assert_rate, assert_same_up_to_sign

# The kind, the arc in degrees, the length, the half angle in degrees, and the noise. Radii are 1.
PARTS = {
    "ring": ("circle", 360, 0, 0, 1e-3),
    "short arc": ("circle", 10, 0, 0, 1e-5),
    "ball": ("sphere", 360, 0, 0, 1e-3),
    "cap": ("sphere", 15, 0, 0, 1e-4),
    "bore": ("cylinder", 360, 2.45, 0, 1e-3),
    "flat ring": ("cylinder", 360, 0.03, 0, 1e-4),
    "long tube": ("cylinder", 360, 300, 0, 1e-2),
    "strip": ("cylinder", 25, 5, 0, 1e-4),
    "fillet": ("cylinder", 40, 0.3, 0, 1e-4),
    "cone": ("cone", 360, 1, 30, 1e-3),
    "slight taper": ("cone", 360, 20, 0.05, 1e-3),
    "flat cone": ("cone", 360, 0.1, 84, 1e-3),
    "cone's side": ("cone", 60, 1, 20, 1e-4),
}


def part(rng, name, count=60, shift=100.0):
    """Points in a random pose, their true deviations, the centre and the axis."""
    kind, arc, length, half_angle, noise = PARTS[name]
    turns, errors = np.radians(rng.uniform(0, arc, count)), rng.normal(0, noise, count)
    heights, slant = rng.uniform(-0.5, 0.5, count) * length, np.radians(half_angle)
    radii = 1 + heights * np.tan(slant) + errors * np.cos(slant)
    heights -= errors * np.sin(slant)
    if kind == "sphere":
        ups = rng.uniform(np.cos(np.radians(arc / 2)), 1, count)
        turns, heights, radii = turns * 360 / arc, radii * ups, radii * np.sqrt(1 - ups**2)
    points = np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights])
    pose, centre = Rotation.random(rng=rng).as_matrix(), shift * rng.normal(size=3)
    return points @ pose + centre, errors, centre, pose[2]


def fit(name, points, **options):
    return getattr(cf, f"fit_{PARTS[name][0]}")(points, **options)


@pytest.mark.parametrize("name", PARTS)
def test_no_fit_is_worse_than_the_true_shape(rng, name):
    for count, shift in [(14, 1), (14, 100), (30, 5e6), (300, 100)] * 3:
        points, errors, *_ = part(rng, name, count, shift)
        found = fit(name, points)
        assert found.rms <= np.sqrt(np.mean(errors**2))
        assert_allclose(np.sqrt(np.mean(found.deviation(points) ** 2)), found.rms, rtol=1e-6)
        feet = found.project(points)
        assert_allclose(np.linalg.norm(feet - points, axis=1), found.distance(points), atol=1e-8)
        assert_allclose(found.distance(feet), 0, atol=1e-8)


@pytest.mark.parametrize("name", ["short arc", "cap", "fillet", "cone"])
def test_intervals_cover(rng, name):
    hits = []
    for trial in range(110):
        points, _, centre, axis = part(rng, name, 45)
        points += rng.normal(0, PARTS[name][-1], (45, 1)) * axis * (name == "short arc")
        found = fit(name, points, sigma=PARTS[name][-1] if trial % 2 else None)
        slant, off = np.radians(PARTS[name][3]), found.point - centre
        radius = 1 + off @ axis * np.tan(slant)
        off -= (off @ axis) * axis * (found.kind in ("cylinder", "cone"))
        hits.append([abs(found.radius - radius) < 2 * found.radius_error])
        hits[-1] += list(np.abs(off) < 2 * found.position_errors)
        hits[-1] += [found.allows(axis)] if name != "cap" else []
        hits[-1] += [abs(found.half_angle - slant) < 2 * found.half_angle_error] if slant else []
    assert_rate(hits, 0.95)


@pytest.mark.parametrize("name", ["ring", "ball", "bore", "long tube", "cone"])
def test_outliers_are_set_aside(rng, name):
    points, _, _, _ = part(rng, name, 200)
    assert fit(name, points, robust=True).inliers.mean() > 0.98
    clean = fit(name, points[60:])
    points[:60] += rng.normal(0, 0.4, (60, 3))
    found = fit(name, points, robust=True)
    assert (found.inliers[60:].mean() > 0.98, found.inliers[:60].mean() < 0.15) == (True, True)
    assert abs(found.rms / clean.rms - 1) < 0.25
    assert "Set aside as outliers" in repr(found)


def test_outliers_near_a_cone_need_several_starts_and_steps():
    rng = np.random.default_rng(5)
    points = part(rng, "cone", 40)[0]
    points[:16] += rng.normal(0, 0.1, (16, 3))
    inliers = cf.fit_cone(points, robust=True).inliers
    assert inliers[16:].all()
    assert inliers[:16].sum() <= 5


def test_a_patch_of_a_cone_is_told_from_a_bore_that_crosses_it():
    rng = np.random.default_rng(13)
    bore = part(rng, "bore", 45, shift=0.3)[0]
    patch = part(rng, "cone's side", 55, shift=0)[0]
    inliers = cf.fit_cone(np.vstack([bore, patch]), robust=True).inliers
    assert np.flatnonzero(inliers).tolist() == list(range(45, 100))


def test_an_outlier_is_found_where_few_points_are_spare():
    rng = np.random.default_rng(0)
    points = part(rng, "ball", 9)[0]
    points[0] += rng.normal(0, 0.1, 3)
    assert np.flatnonzero(~cf.fit_sphere(points, robust=True).inliers).tolist() == [0]


def test_few_good_points_in_ten_thousand_are_set_aside(rng):
    points = part(rng, "ball", 200_000)[0]
    assert np.mean(~cf.fit_sphere(points, robust=True).inliers) < 2e-4


def test_counts_repeat_rows_and_many_points_agree_with_scipy(rng):
    points, counts = part(rng, "cone")[0], np.arange(60) % 3
    counted, repeated = cf.fit_cone(points, counts=counts), cf.fit_cone(points.repeat(counts, 0))
    assert_allclose(counted.covariance, repeated.covariance, rtol=1e-5, atol=1e-18)
    assert_allclose([*counted.point, counted.radius], [*repeated.point, repeated.radius])
    points = part(rng, "cap", 40_000, 0)[0]
    peer = optimize.least_squares(
        lambda p: np.linalg.norm(points - p[:3], axis=1) - p[3], [0, 0, 0, 1], xtol=1e-15, gtol=None
    )
    ball = cf.fit_sphere(points)
    assert_allclose([*ball.point, ball.radius], peer.x, atol=1e-8)


def test_three_points_make_a_circle():
    circle = cf.fit_circle([[0, 0], [6, 0], [0, 8]])
    assert_allclose([*circle.point, circle.radius], [3, 4, 5])
    assert "uncertainty is unknown" in repr(circle)


def test_five_points_make_a_cylinder_that_is_known_not_to_taper(rng):
    points, _, _, axis = part(rng, "bore", 5)
    bore = cf.fit_cylinder(points, direction=axis)
    assert (np.isnan(bore.radius_error), bore.half_angle_error) == (True, 0)


def test_points_that_determine_nothing_are_refused(rng):
    line, ring = np.outer(np.arange(20), [1, 2, 3]), part(rng, "ring")[0]
    for call, message in [
        (lambda: cf.fit_circle(line), "collinear"),
        (lambda: cf.fit_circle(line[:, :2] + rng.normal(0, 0.01, (20, 2))), "show no radius"),
        (lambda: cf.fit_sphere(ring), "coplanar"),
        (lambda: cf.fit_sphere(ring + rng.normal(0, 1e-3, ring.shape)), "no radius|as well"),
        (lambda: cf.fit_cylinder(rng.normal(size=(99, 3)) * [1, 1, 1e-3]), "no radius|as well"),
        (lambda: cf.fit_cone(ring + rng.normal(0, 1e-3, ring.shape)), "no radius|as well"),
        (lambda: cf.fit_cone(ring[:5]), "there are 5 points"),
        (lambda: cf.fit_sphere(ring[:, :2]), "needs 3 coordinates"),
    ]:
        with pytest.raises(cf.ClosefitError, match=message):
            call()


def test_two_rings_of_four_need_a_nominal_axis(rng):
    rings = [[10 * np.cos(t), 10 * np.sin(t), z] for z in (0, 15) for t in np.arange(4) * np.pi / 2]
    for _ in range(5):
        points = rng.normal(rings, 0.002)
        with pytest.warns(cf.ClosefitWarning, match="Other cylinders fit nearly as well"):
            doubtful = cf.fit_cylinder(points)
        assert abs(doubtful.radius - 10) < 2.1 * doubtful.radius_error
        bore = cf.fit_cylinder(points, direction=[0, 0.1, 1])
        assert_allclose(
            [bore.radius, bore.distance_to(cf.fit_flat([[3, 4, 7]], 0))], [10, 5], atol=0.01
        )


def test_nists_shapes():
    paths = sorted((ROOT.parent / "shared/data/nist_shapes").glob("*.ds"))
    if not paths:
        pytest.skip("the reference data in ../shared/data is absent")
    kinds = {"cir": "circle", "sph": "sphere", "cyl": "cylinder", "con": "cone"}
    for path in paths:
        points, nist = np.loadtxt(path, skiprows=1), np.loadtxt(path.with_suffix(".fit"))
        found = getattr(cf, f"fit_{kinds[path.name[:3]]}")(points)
        off = found.point - nist[:3]
        along = off @ nist[3:6] if found.kind in ("cylinder", "cone") else 0.0
        assert_allclose(off - along * np.resize(nist[3:6], 3), 0, atol=1e-8, err_msg=path.name)
        if found.kind == "cone":
            assert_allclose(found.direction, nist[3:6], atol=1e-8)
            reach = found.radius * np.cos(found.half_angle) - along * np.sin(found.half_angle)
            assert_allclose([reach, np.degrees(2 * found.half_angle)], nist[6:], atol=1e-8)
        else:
            assert_allclose(found.diameter, nist[-1], atol=1e-8, rtol=0, err_msg=path.name)
        if found.kind in ("circle", "cylinder"):
            assert_same_up_to_sign(found.direction, nist[3:6], atol=1e-8)


@pytest.mark.parametrize("name", ["ring", "ball", "bore", "fillet"])
def test_round_zones_match_an_independent_search(rng, name):
    points, _, centre, axis = part(rng, name, 40)
    zone, (kind, *_, noise) = cf.minimum_zone(points, shape=PARTS[name][0]), PARTS[name]

    def radii(p):
        moved, own = points - centre - p[:3] * noise, axis + p[3:6] * noise * (kind == "cylinder")
        moved = moved if kind == "sphere" else np.cross(moved, own / np.linalg.norm(own))
        return (np.linalg.norm(moved, axis=1) - 1) / noise

    between = {"type": "ineq", "fun": lambda p: np.r_[radii(p) - p[6], p[7] - radii(p)]}
    start, options = [0] * 6 + [-9, 9], {"ftol": 1e-12, "maxiter": 999}
    peer = optimize.minimize(lambda p: p[7] - p[6], start, constraints=between, options=options)
    assert_allclose(zone.width, np.ptp(radii(peer.x)) * noise, rtol=1e-5)
    assert_allclose(np.abs(zone.shape.deviation(points)).max(), zone.width / 2)
    assert (zone.width < zone.least_squares_width, "not proven" in repr(zone)) == (True, True)


def test_zones_held_to_a_datum(rng):
    box = rng.uniform(size=(3, 50, 3)) * np.array([[9, 9, 0], [9, 9, 0.01], [0.01, 9, 9]])[:, None]
    box[1, :, 2] += 0.002 * box[1, :, 0] + 5
    box[2, :, 0] += box[2] @ [0, 0.3, 0.004]
    pose = Rotation.random(rng=rng).as_matrix()
    (base, top, side), upright = box @ pose, np.outer(np.arange(3), pose[2])
    datum = cf.fit_plane(base)
    parallel = cf.minimum_zone(top, parallel_to=datum)
    assert (parallel.name, parallel.width) == ("Parallelism", pytest.approx(np.ptp(box[1, :, 2])))
    assert_allclose(
        cf.minimum_zone(top, perpendicular_to=cf.fit_line(upright)).width, parallel.width
    )
    turns = np.linspace(-0.31, -0.27, 40_001)
    widths = np.ptp(box[2, :, :2] @ [np.cos(turns), np.sin(turns)], axis=0)
    square = cf.minimum_zone(side, 2, perpendicular_to=datum)
    assert_allclose(square.width, widths.min(), rtol=1e-3)
    assert square.width > square.least_squares_width


def test_a_zone_of_many_points_on_an_ellipse():
    turns = np.arange(200_000) * np.pi / 1e5
    points = np.column_stack([np.cos(turns), 0.999 * np.sin(turns)])
    assert_allclose(cf.minimum_zone(points, 1).width, 1.998)


def test_angles_and_separations_have_honest_errors(rng):
    ratios = []
    for _ in range(150):
        grid = rng.uniform(-5, 5, (2, 40, 2))
        faces = [
            np.c_[xy, xy @ [0, slope] + level]
            for xy, slope, level in zip(grid, [0, 0.2], [0, 3], strict=True)
        ]
        base, top = (cf.fit_plane(rng.normal(face, 0.01)) for face in faces)
        points, _, centre, _ = part(rng, "ball", shift=0)
        ball = cf.fit_sphere(points + centre + [20, 0, 4])
        angle, height = base.angle_to(top) - np.arctan(0.2), base.separation(ball) - 4
        ratios.append([angle / base.angle_to_error(top), height / base.separation_error(ball)])
    assert_rate(np.abs(ratios) < 2, 0.95)


@pytest.mark.parametrize("name", ["ring", "ball", "bore", "cone"])
def test_the_command(closefit, rng, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    points, kind = part(rng, name)[0], PARTS[name][0]
    table = pd.DataFrame(points, columns=list("xyz")).assign(hole=np.resize(list("ab"), 60))
    table.to_csv("p.csv", index=False)
    flags = "--zone --save m.npz --report r.html --deviations d.csv --tolerance 0.0015"
    found = closefit("fit", kind, "p.csv", *flags.split(), "--json", status=1).json()
    shape, listed = cf.load("m.npz"), pd.read_csv("d.csv")
    assert_allclose(found["minimum_zone"], cf.minimum_zone(points, shape=kind).width)
    assert list(listed) == ["x", "y", "z", "deviation", "out", "hole"]
    assert_allclose(listed.deviation, shape.deviation(points), atol=1e-12)
    assert listed.out.sum() == found["out"] == np.sum(np.abs(listed.deviation) > 0.0015)
    assert closefit("apply", "m.npz", "p.csv").out.startswith("hole,distance,deviation\n")
    groups = closefit("fit", kind, "p.csv", "--by", "hole", "--zone", "--json").json()["groups"]
    assert_allclose(groups[1]["minimum_zone"], cf.minimum_zone(points[1::2], shape=kind).width)
    assert "radius" in closefit("fit", kind, "p.csv", "--by", "hole", "--robust").out
    zone = cf.minimum_zone(points, shape=kind)
    zone.save("z.npz")
    assert cf.load("z.npz").plot(points).to_dict()["title"]["text"].startswith(zone.name)
