"""A seeded search for problems that break the promise, on every route. `make search` is longer."""

import os

import mpmath
import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import lapack

import closefit as cf
from closefit.engine import tuning
from tests.helpers import assert_orthonormal, by_svd

SEEDS = range(int(os.environ.get("CLOSEFIT_SEARCH", "40")))


def problem(seed):
    """A few distinct rows, and which of them each row of the table is."""
    rng = np.random.default_rng(seed)
    width = int(rng.choice([2, 3, 6, 12, 26], p=[0.25, 0.25, 0.25, 0.15, 0.1]))
    count = width * int(rng.choice([2, 2, 8]))
    spreads = 10 ** (-rng.choice([1, 2, 6, 13]) * rng.random(width))
    rows = (
        rng.normal(size=(count, width)) * spreads @ np.linalg.qr(rng.normal(size=(width,) * 2))[0]
    )
    kind = rng.choice(["plain", "decimals", "ratings", "offset"])
    if kind == "decimals":
        rows = (rows * 5).round(1)
    elif kind == "ratings":
        rows = rng.integers(0, 5, rows.shape).astype(float)
        rows[:, -1] = rows[:, :-1].sum(axis=1)
    elif kind == "offset":
        rows += 10 ** rng.uniform(0, 4, width)
    if kind != "ratings":
        rows *= 10 ** (rng.choice([0, 3, 15]) * rng.uniform(-1, 1, width))
    counts = np.full(count, int(rng.choice([1, 40, 60_000 // count])))
    rare = rng.random(count) < rng.choice([0, 0.1])
    rows[rare], counts[rare] = rows[rare] * 2 ** rng.integers(0, 10), 1
    order = np.repeat(np.arange(count), counts)
    return rows, counts, rng.permutation(order) if rng.random() < 0.5 else order


def exact_variances(rows, counts):
    """Over n, from whole-number arithmetic on the stored values."""
    ratios = [value.as_integer_ratio() for value in rows.ravel().tolist()]
    unit, n = max(q for _, q in ratios), int(counts.sum())
    whole = np.array([p * (unit // q) for p, q in ratios], object).reshape(rows.shape)
    weighted = whole.T * counts.astype(object)
    gram = n * weighted @ whole - np.outer(weighted.sum(axis=1), weighted.sum(axis=1))
    with mpmath.workdps(160):
        values = mpmath.eigsy(mpmath.matrix(gram.tolist()) / (n * unit) ** 2, eigvals_only=True)
        values = np.sort([float(value) for value in values])[::-1]
    return np.where(values > 1e-140 * values[0], values, 0.0)


def errors(found, truth, rows):
    """Of each variance from the nearest true one, since a zero may stand for one among them."""
    rounding = (100 * 2.0**-52) ** 2 * rows.var(axis=0).sum() * len(rows.T)
    assert np.count_nonzero(found) >= min(np.count_nonzero(truth > rounding), len(found))
    found, truth = found[found > 0], truth[truth > 0]
    assert len(found) <= len(truth)
    return np.abs(found[:, None] / truth - 1).min(axis=1, initial=np.inf)


@pytest.mark.parametrize("seed", sorted({*SEEDS, 118}))  # whose preconditioned columns round most
def test_direct_routes(seed, monkeypatch):
    distinct, counts, order = problem(seed)
    rows, truth = distinct[order], exact_variances(distinct, counts)
    k = 1 + seed % len(truth)

    def compiled():
        monkeypatch.setattr(tuning, "COMPILED_VALUES", 0)
        return cf.pca(rows, ddof=0)

    for fit in (
        lambda: cf.pca(rows, ddof=0),
        lambda: cf.pca(rows, k, ddof=0),
        lambda: cf.pca(distinct, counts=counts, ddof=0),
        compiled,
    ):
        try:
            found = fit().variances
        except cf.ClosefitError:
            assert np.ptp(np.log10(np.ptp(rows, axis=0) + 1e-300)) > 12
        else:
            assert errors(found, truth, rows).max(initial=0) < 1e-11


@pytest.mark.parametrize("seed", sorted({*SEEDS, 545}))  # whose mean rounds across a thin cloud
def test_routes_of_one_pass(seed):
    distinct, counts, order = problem(seed)
    rows, truth = distinct[order], exact_variances(distinct, counts)
    plain = np.abs(by_svd(rows, ddof=0)[0][truth > 0] / truth[truth > 0] - 1).max(initial=0)
    # That SVD can be lucky, so allow what one rounding of each value would do.
    varying = rows[:, np.ptp(rows, axis=0) > 0]
    spreads = np.sqrt(by_svd(varying / varying.std(axis=0))[0][: np.count_nonzero(truth)])
    plain = max(plain, 2.0**-52 / 100 / spreads.min(initial=1))
    parts = np.array_split(rows, 1 + seed % 3)
    for data in iter(parts), sum(map(cf.Scatter.of, parts)):
        found = cf.pca(data, ddof=0).variances
        assert errors(found, truth, rows).max(initial=0) < max(1e-11, 100 * plain)


@pytest.mark.parametrize("seed", [1065, 1122, 1128])
def test_a_round_that_fails_on_a_good_pilot_is_not_just_repeated(seed, take_route, monkeypatch):
    rows = problem(seed)[0]
    expected = cf.pca(np.r_[rows, -rows], ddof=0).variances[0]
    take_route("scatter")
    monkeypatch.setattr(tuning, "READING_VALUES", 0)
    found = cf.pca(rows, center=False, ddof=0)
    np.testing.assert_allclose(found.variances[0], expected, rtol=1e-11)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_wide_routes(seed, monkeypatch):
    """A few columns dwarf the rest, whose variances are then those of the rest's residuals."""
    rng = np.random.default_rng(seed)
    rank, huge = rng.choice([3, 200]), rng.integers(1, 4)
    small = rng.normal(size=(300, rank)) / (1 + np.arange(rank)) @ rng.normal(size=(rank, 400))
    sizes = 10 ** (rng.uniform(2, 14) * np.linspace(1, 0.7, huge))
    rows = np.c_[rng.normal(size=(300, huge)) * sizes, small]
    truth = cf.pca(np.tile(rows, (2, 1)), ddof=0).variances[:8]  # by the main route
    real = truth > 1e-20
    dual = cf.pca(rows, 8, ddof=0)
    assert dual.route == "dual"
    plain = np.abs(by_svd(rows, ddof=0)[0][:8][real] / truth[real] - 1).max()
    np.testing.assert_allclose(dual.variances[real], truth[real], rtol=max(1e-11, 100 * plain))

    monkeypatch.setattr(
        "closefit.engine.select._by_cost", lambda *_: cf.engine.select.Plan(None, 200)
    )
    for data in rows, sparse.csr_array(rows):
        model = cf.pca(data, 8, ddof=0)
        assert model.route == "iterative"
        np.testing.assert_allclose(model.variances, truth * real, rtol=1e-6)


def broad_problem(seed):
    rng = np.random.default_rng(seed)
    width = int(rng.choice([30, 70, 140, 300], p=[0.3, 0.3, 0.25, 0.15]))
    count = int(width * rng.choice([1.05, 3, 12] if width < 300 else [1.05, 3]))
    gentle, spike = np.arange(1, width + 1) ** -0.5, np.r_[300, np.ones(width - 1)]
    spreads = rng.choice([gentle, spike, *np.geomspace(1, [1e-2, 1e-3, 1e-5], width).T])
    rows = (
        rng.normal(size=(count, width)) * spreads @ np.linalg.qr(rng.normal(size=(width,) * 2))[0]
    )
    kind = rng.choice(["plain", "units", "tails", "ratings", "repeats", "zeros"])
    if kind == "units":
        rows *= 10 ** rng.uniform(-3, 3, width)
    elif kind == "tails":
        rows *= rng.standard_t(2, (count, 1))
    elif kind == "ratings":
        rows = (rows / rows.std()).round().clip(-2, 2) / 10
    elif kind == "repeats":
        rows = rows.repeat(4, axis=0)
    elif kind == "zeros":
        rows[:, :2], rows[:, 2:5] = 0.0, rows[:, 5:8]
    rows = rows + rng.choice([0, 5, 1e3]) * rows.std(axis=0)
    return rows.astype(rng.choice(["f8", "f8", "f4"])), rng.choice([None, 3, width // 5])


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs a longer float")
@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_many_columns(seed, monkeypatch):
    """Against a Jacobi SVD of the rows along their own axes, found in long double."""
    rows, k = broad_problem(seed)
    centred = rows - rows[0].astype(np.longdouble)
    centred -= centred.mean(axis=0)
    axes = np.linalg.svd(centred.astype(float), full_matrices=False)[2].astype(np.longdouble)
    axes = 1.5 * axes - axes @ axes.T @ axes / 2
    values, _, _, work, *_ = lapack.dgejsv((centred @ axes.T).astype(float), 2, 3, 3, 0, 0, 0)
    truth = np.square(values * work[0] / work[1])[:k] / len(rows)
    real = truth > 1e-32 * truth[0]
    promised = 1e-5 if rows.dtype == np.float32 and rows.shape[1] > 64 else 1e-11
    for small in 10**9, 0:
        monkeypatch.setattr(tuning, "COMPILED_VALUES", small)
        for data in rows, np.asfortranarray(rows):
            model = cf.pca(data, k, ddof=0)
            np.testing.assert_allclose(model.variances, truth * real, rtol=promised)
            assert_orthonormal(model.components)
