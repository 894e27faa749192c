"""`weights` compare rows, `counts` repeat them, and `sigma` states errors."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

import closefit as cf
from closefit.sklearn import PCA, PCR, IncrementalPCA
from tests.helpers import assert_rate, planted

RNG = np.random.default_rng(0)
ROWS, WEIGHTS = planted(RNG, 80, [5, 3, 1, 0.01], mean=7)[0], RNG.uniform(0.1, 2, 80)
COUNTS = RNG.integers(0, 4, 80)
FRAME = pd.DataFrame(ROWS, columns=list("abcd")).assign(w=WEIGHTS, seen=COUNTS)


def bore(rows):
    """Points near a cylinder, one for each row."""
    angle, height, radius = rows[:, 0], rows[:, 1], 9 + rows[:, 3] % 0.01
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), height]


def with_missing(rows):
    return np.where(rows > 13, np.nan, rows)


def xy(rows):
    return rows[:, :3], rows[:, 3]


FIGURES = {
    "pca": lambda rows, **how: cf.pca(rows, **how).variances,
    "n": lambda rows, **how: cf.pca(with_missing(rows), **how).n,
    "scaled": lambda rows, **how: cf.pca(rows, scale=True, **how).scale,
    "limit": lambda rows, **how: cf.pca(rows, 2, **how).diagnose(ROWS).q_limit,
    "imputed": lambda rows, **how: cf.pca(with_missing(rows), missing="impute", **how).variances,
    "wide": lambda rows, **how: cf.pca(np.tile(rows, 40), 3, **how).variances,
    "plane": lambda rows, **how: cf.fit_plane(rows, **how).orientation_covariance,
    "cylinder": lambda rows, **how: cf.fit_cylinder(bore(rows), **how).radius_error,
    "zone": lambda rows, **how: cf.minimum_zone(rows[:, 1:], 2, **how).least_squares_width,
    "pcr": lambda rows, **how: cf.pcr(*xy(rows), **how).interval(ROWS[:, :3]),
    "pls": lambda rows, **how: cf.pls(*xy(rows), 2, **how).cv_rmse,
    "least squares": lambda rows, **how: cf.pcr(*xy(rows), None, **how).std_errors,
    "tls": lambda rows, **how: cf.tls(*xy(rows), **how).interval(ROWS[:, :3]),
    "relations": lambda rows, **how: cf.relations(rows, **how)[0].intercept_error,
    "scatter": lambda rows, **how: cf.Scatter.of(rows, **how).covariance(),
}


@pytest.mark.parametrize("name", FIGURES)
@given(st.sampled_from([1e-30, 1e-4, 1 / COUNTS.sum(), 80 / COUNTS.sum(), 2, 1e4, 1e30]))
def test_the_size_of_weights_changes_nothing_even_if_they_are_whole(name, factor):
    figure = FIGURES[name]
    assert_allclose(figure(ROWS, weights=COUNTS * factor), figure(ROWS, weights=COUNTS), rtol=1e-7)


@pytest.mark.parametrize("name", FIGURES)
def test_counts_repeat_rows_with_their_weights(name):
    figure, repeated = FIGURES[name], ROWS.repeat(COUNTS, axis=0)
    rtol = 1e-5 if name == "imputed" else 1e-7  # which is where its iteration stops
    assert_allclose(figure(ROWS, counts=COUNTS), figure(repeated), rtol=rtol)
    expected = figure(repeated, weights=WEIGHTS.repeat(COUNTS))
    assert_allclose(figure(ROWS, counts=COUNTS, weights=WEIGHTS), expected, rtol=rtol)


@pytest.mark.parametrize("name", ["plane", "cylinder", "least squares", "tls"])
def test_counts_repeat_rows_with_their_sigma(name):
    figure, repeated = FIGURES[name], ROWS.repeat(COUNTS, axis=0)
    for sigma, of_repeated in (0.5, 0.5), (WEIGHTS, WEIGHTS.repeat(COUNTS)):
        expected = figure(repeated, sigma=of_repeated)
        assert_allclose(figure(ROWS, counts=COUNTS, sigma=sigma), expected, rtol=1e-7)


@pytest.mark.parametrize("sigma", [0.03, 0.1, 0.01])
def test_equal_weights_are_none(rng, sigma):
    points = np.c_[rng.uniform(0, 10, (12, 2)), rng.normal(0, 0.01, 12)]
    plane = cf.fit_plane(points, weights=np.full(12, 1 / sigma**2))
    assert plane.n == 12
    assert_allclose(plane.angle_error, cf.fit_plane(points).angle_error)


def variances_by_numpy(weights, counts):
    covariance = np.cov(ROWS.T, fweights=counts, aweights=weights, ddof=0)
    return np.linalg.eigvalsh(covariance)[::-1] * counts.sum() / (counts.sum() - 1)


CONTAINERS = {
    "array": lambda: ROWS,
    "stream": lambda: iter(np.split(ROWS, 4)),
    "sparse": lambda: sparse.csr_array(ROWS),
    "dask": lambda: da.from_array(ROWS, chunks=(30, 4)),
}


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("counts", [None, COUNTS])
def test_values_in_every_container(kind, weights, counts):
    model = cf.pca(CONTAINERS[kind](), weights=weights, counts=counts)
    seen = np.ones(80, int) if counts is None else counts
    assert model.n == seen.sum()
    assert_allclose(model.variances, variances_by_numpy(weights, seen), rtol=1e-8)


def test_named_columns_are_no_measurements_in_any_container(tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    lazy = dd.from_pandas(FRAME, npartitions=3)
    tables = FRAME, pl.from_pandas(FRAME), lazy, tmp_path / "rows.csv", iter([FRAME[:9], FRAME[9:]])
    models = [cf.pca(table, weights="w", counts="seen") for table in tables]
    models.append(cf.pca(lazy.drop(columns="seen"), weights="w", counts=lazy.seen))
    models.append(cf.pca(FRAME.drop(columns="w"), weights=WEIGHTS, counts="seen"))
    for model in models:
        assert (model.columns, model.n) == (tuple("abcd"), COUNTS.sum())
        assert_allclose(model.variances, variances_by_numpy(WEIGHTS, COUNTS), rtol=1e-8)


def test_summaries_of_counted_and_of_weighted_rows_add_up(tmp_path):
    parts = [
        cf.Scatter.of(ROWS[:20]),
        cf.Scatter.of(ROWS[20:40], counts=COUNTS[20:40]),
        cf.Scatter.of(ROWS[40:60], weights=COUNTS[40:60] + 1),
        cf.Scatter.of(ROWS[60:], weights=WEIGHTS[60:], counts=COUNTS[60:]),
    ]
    weights = np.r_[np.ones(40), COUNTS[40:60] + 1, WEIGHTS[60:]]
    counts = np.r_[[1] * 20, COUNTS[20:40], [1] * 20, COUNTS[60:]]
    assert [part.relative for part in parts] == [None, None, True, True]
    for ordered in parts, parts[::-1]:
        sum(ordered).save(tmp_path / "all.npz")
        model = cf.pca(cf.load(tmp_path / "all.npz"))
        assert model.n == counts.sum()
        assert_allclose(model.variances, variances_by_numpy(weights, counts), rtol=1e-8)


@pytest.mark.parametrize("count", [2, 3, 7])
def test_a_long_summary_of_counted_rows_has_a_whole_n(rng, count):
    scatter = cf.Scatter.of(rng.normal(size=(300_000, 3)), counts=np.full(300_000, count))
    assert (scatter.n, scatter.rows, scatter.relative) == (300_000 * count, 300_000, None)


@pytest.mark.parametrize("count", [-1, 0.5, 2.000000001, np.nan, np.inf, 1e20])
def test_impossible_counts_are_refused(count):
    with pytest.raises(cf.ClosefitError, match=r"count of row 3 .*Counts must be whole"):
        cf.pca(ROWS, counts=np.where(np.arange(80) == 3, count, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cf.pca(ROWS, counts=[1, 2]), "2 counts for 80 rows"),
        (lambda: cf.pca(FRAME, counts="sen"), "seen"),
        (lambda: cf.pca(FRAME, counts="w:seen"), "several columns"),
        (lambda: cf.pca(ROWS, counts=COUNTS, robust=True), "counts"),
        (lambda: cf.fit_cylinder(bore(ROWS), counts=COUNTS, robust=True), "counts"),
        (lambda: cf.pca(cf.Scatter.of(ROWS), counts=COUNTS), "Scatter"),
        (lambda: cf.pca(ROWS, counts=COUNTS).bootstrap(ROWS), "counts"),
        (lambda: cf.pca(ROWS, weights=WEIGHTS).bootstrap(ROWS), "weights"),
    ],
)
def test_counts_that_cannot_serve_are_refused(call, message):
    with pytest.raises(cf.ClosefitError, match=message):
        call()


def test_a_bootstrap_draws_observations():
    repeated, weights = ROWS.repeat(COUNTS, axis=0), WEIGHTS.repeat(COUNTS)
    expected = cf.pca(repeated, 2, weights=weights).bootstrap(repeated, 1000, weights=weights)
    how = {"weights": "w", "counts": "seen"}
    found = cf.pca(FRAME, 2, **how).bootstrap(FRAME, 1000, **how)
    assert_allclose(found.variances, expected.variances, rtol=0.05)


def test_a_weighted_bootstrap_holds_the_truth(rng):
    hits = []
    for _ in range(100):
        rows, weights = rng.normal(size=(100, 2)) * [3, 1], rng.integers(1, 9, 100)
        low, high = cf.pca(rows, weights=weights).bootstrap(rows, 50, weights=weights).variances
        hits.append((low < [9, 1]) & (high > [9, 1]))
    assert_rate(hits, 0.95)


def test_a_blunder_is_found_among_counted_points(rng):
    points, counts = rng.normal(size=(80, 3)) * [9, 9, 0.01], COUNTS.copy()
    points[:2, 2], counts[:2] = [5, 1], [0, 1]
    repeated = points.repeat(counts, axis=0)
    found = cf.fit_plane(points, counts=counts).inspect(points, counts=counts)
    expected = cf.fit_plane(repeated).inspect(repeated)
    assert found.blunder.row == 1
    assert_allclose(found.blunder.rms_without, expected.blunder.rms_without)
    assert_allclose(found.peak_to_valley, expected.peak_to_valley)


def test_each_group_has_its_counts():
    lines = cf.fit_by(FRAME, np.arange(80) // 40, cf.fit_line, counts="seen", weights="w")
    assert [line.n for line in lines.values()] == [COUNTS[:40].sum(), COUNTS[40:].sum()]


@pytest.mark.parametrize(
    "command",
    [
        "pca --bootstrap 20",
        "relations",
        "fit plane --exclude a --zone",
        "regress --y d",
        "regress --y d --method tls",
    ],
)
def test_every_command_takes_counts(closefit, tmp_path, command):
    rows, page = tmp_path / "rows.csv", tmp_path / "page.html"
    FRAME.to_csv(rows, index=False)
    flags = ["--counts", "seen", "--weights", "w", "--json", "--report", page]
    found = closefit(*command.split(), rows, *flags).json()
    assert found["n"] == COUNTS.sum()
    assert set(found["columns"]) <= set("abcd")
    assert "counted by &quot;seen&quot;" in page.read_text("utf-8")


@pytest.mark.parametrize("estimator", [PCA, IncrementalPCA])
def test_scikit_learns_weights_repeat_rows_without_a_jump(estimator):
    def variances(weights):
        begun = estimator().fit(ROWS[:40], sample_weight=weights[:40])
        resumed = pickle.loads(pickle.dumps(begun))
        return resumed.partial_fit(ROWS[40:], sample_weight=weights[40:]).explained_variance_

    assert_allclose(variances(COUNTS), variances_by_numpy(None, COUNTS), rtol=1e-8)
    assert_allclose(variances(COUNTS * (1 + 1e-9)), variances(COUNTS), rtol=1e-8)
    assert_allclose(variances(np.full(80, 1 / 80)), cf.pca(ROWS).variances, rtol=1e-8)


@pytest.mark.parametrize("factor", [1e-30, 1 / WEIGHTS.sum(), 1e30])
def test_scikit_learns_weights_may_have_any_size(factor):
    rows, weights = np.tile(ROWS, (40, 1)), np.tile(WEIGHTS, 40)
    model = pickle.loads(pickle.dumps(PCA().fit(rows, sample_weight=weights * factor)))
    assert_allclose(model.explained_variance_ratio_, cf.pca(rows, weights=weights).explained)
    found = PCR(2).fit(*xy(rows), sample_weight=weights * factor)
    assert_allclose(
        found.predict(ROWS[:, :3]), cf.pcr(*xy(rows), 2, weights=weights).predict(ROWS[:, :3])
    )


def probed(rng, understated=1):
    sigma = rng.uniform(0.001, 0.004, 20)
    return np.c_[rng.uniform(0, [100, 40], (20, 2)), rng.normal(0, sigma * understated)], sigma


@pytest.mark.parametrize(("how", "understated"), [("weights", 1), ("sigma", 1), ("sigma", 4)])
def test_regions_hold_the_truth(rng, how, understated):
    hits = []
    for _ in range(300):
        points, sigma = probed(rng, understated)
        given = {how: sigma if how == "sigma" else sigma**-2}
        flat = cf.fit_plane(points, **given)
        bound = flat.position_errors[0] * stats.t.ppf(0.975, 17)
        hits.append([flat.allows([0, 0, 1]), abs(flat.point[2]) < bound])
        for model in (
            cf.pcr(points[:, :2], points[:, 2], None, **given),
            cf.tls(points[:, :2], points[:, 2], **given),
        ):
            hits[-1].append(abs(model.coefficients[0]) < 2.05 * model.std_errors[0])
    assert_rate(hits, 0.95)


def test_stated_errors_need_no_spare_point(tmp_path):
    corners = pd.DataFrame({"x": [0.0, 2, 0], "y": [0.0, 0, 2], "z": 0.0, "s": 0.5})
    plane = cf.fit_plane(corners, sigma="s")
    assert (plane.n, plane.columns) == (3, ("x", "y", "z"))
    assert_allclose(plane.position_errors, 0.5 / 3**0.5)
    plane.save(tmp_path / "plane.npz")
    assert cf.load(tmp_path / "plane.npz").angle_error == plane.angle_error
    assert cf.fit_plane(corners, exclude="s", sigma=0.5).angle_error == plane.angle_error


def test_stated_errors_give_the_textbook_covariance(rng):
    points, sigma = probed(rng, understated=0.5)
    design = np.c_[points[:, :2], np.ones(20)] / sigma[:, None]
    model = cf.pcr(points[:, :2], points[:, 2], None, sigma=sigma)
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal())
    assert_allclose([*model.std_errors, model.intercept_error], errors)
    assert "within the stated errors" in repr(model)


@pytest.mark.parametrize(
    "given", [{"sigma": 0}, {"sigma": -WEIGHTS}, {"sigma": 1, "weights": WEIGHTS}]
)
def test_impossible_errors_are_refused(given):
    with pytest.raises(cf.ClosefitError, match="sigma"):
        cf.fit_plane(ROWS, **given)


@pytest.mark.parametrize("understated", [1, 3, 30])
def test_yorks_intervals_widen_with_the_scatter(rng, understated):
    truth, hits = np.linspace(1, 10, 12), []
    for _ in range(250):
        line = cf.york(*rng.normal(truth, 0.3, (2, 12)), 0.3 / understated, 0.3 / understated)
        slope, intercept = line.slope_interval(), line.intercept_interval()
        hits.append([slope[0] < 1 < slope[1], intercept[0] < 0 < intercept[1]])
    assert_rate(hits, 0.95)
    assert_allclose(line.p_value, stats.chi2.sf(10 * line.mswd, 10))
    assert "(p = " in repr(line)
