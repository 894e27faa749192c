"""A seeded search, on every route, for problems that break the promise or a fit's own `digits`.

`make search` is longer.
"""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import array_api_strict as strict
import dask.array as da
import mpmath
import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import lapack

import closefit as cf
from closefit.engine import select, tuning
from closefit.engine.select import Plan
from closefit.sklearn import IncrementalPCA
from closefit.types import EPSILON
from tests.hard_cases import exact_variances
from tests.helpers import assert_orthonormal, by_svd, digits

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


def correct_digits(found, truth):
    """Of each variance from the nearest true one, since a zero may stand for one among them."""
    found = found[found > 0].tolist()
    assert len(found) <= len(truth)
    errors = [min(abs(value / true - 1) for true in truth) for value in found]
    return -float(mpmath.log10(max([*errors, 1e-17])))


def check(model, truth, promised):
    """The model claims what is promised and has what it claims, and no zero hides a large value."""
    assert promised <= model.digits <= correct_digits(model.variances, truth)
    rounding = (100 * EPSILON) ** 2 * sum(truth) * len(model.columns)
    assert np.count_nonzero(model.variances) >= min(sum(t > rounding for t in truth), model.k)


def promised_in_one_pass(model):
    """11 digits, or 2 fewer than an SVD is sure of."""
    spreads = np.sqrt(model.variances[model.variances > 0])
    condition = spreads[0] / spreads[-1] if len(spreads) else 1.0
    return min(11, -np.log10(2 * EPSILON * condition) - 2)


@cache
def solved(seed):
    distinct, counts, _ = problem(seed)
    return exact_variances(distinct, counts)


def planned(plan, *arguments, **options):
    with patch.object(select, "select", lambda *_: plan):
        return cf.pca(*arguments, ddof=0, **options)


def compiled(*arguments, **options):
    with patch.object(tuning, "COMPILED_VALUES", 0):
        return cf.pca(*arguments, ddof=0, **options)


def in_batches(rows, parts, k=None):
    estimator = IncrementalPCA(k)
    for batch in np.array_split(rows, parts):
        estimator.partial_fit(batch.astype(float))  # as float32 cannot hold every variance
    model = estimator.model_
    return replace(model, variances=model.variances * (1 - 1 / len(rows)))


# 118's preconditioned columns round most. The others repeat their rows more than a sample shows.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 118, 127, 427, 461, 1402}))
def test_direct_routes(seed):
    distinct, counts, order = problem(seed)
    rows = distinct[order]
    k = 1 + seed % rows.shape[1]
    elsewhere = [strict.asarray, partial(da.from_array, chunks=(len(rows) // 3 + 1, -1))]
    held = [*elsewhere, sparse.csr_array][(seed + 2) % 3]
    for fit in (
        lambda: cf.pca(rows, ddof=0),
        lambda: cf.pca(rows, k, ddof=0),
        lambda: cf.pca(distinct, counts=counts, ddof=0),
        lambda: cf.pca(held(rows), ddof=0),
        lambda: compiled(rows),
    ):
        try:
            model = fit()
        except cf.ClosefitError:
            assert np.ptp(np.log10(np.ptp(rows, axis=0) + 1e-300)) > 12
        else:
            check(model, solved(seed), 11)


# 545's mean rounds across a thin cloud, and 1431's blocks are turned. The batches of 145 have
# columns of very different sizes, and those of 560 have columns that are constant for a while.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 145, 545, 560, 1431}))
def test_routes_of_one_pass(seed):
    distinct, _, order = problem(seed)
    rows, truth = distinct[order], solved(seed)
    real = np.array(truth, float)
    plain = np.abs(by_svd(rows, ddof=0)[0][: len(real)] / real - 1).max(initial=0)
    # That SVD can be lucky, so allow what one rounding of each value would do.
    varying = rows[:, np.ptp(rows, axis=0) > 0]
    spreads = np.sqrt(by_svd(varying / varying.std(axis=0))[0][: len(real)])
    plain = max(plain, EPSILON / 100 / spreads.min(initial=1))
    parts = np.array_split(rows, 1 + seed % 3)
    for data in iter(parts), sum(map(cf.Scatter.of, parts)):
        model = cf.pca(data, ddof=0)
        assert correct_digits(model.variances, truth) > -np.log10(max(1e-11, 100 * plain))
        check(model, truth, promised_in_one_pass(model))
    for model in (
        cf.pca(iter(np.array_split(rows, min(len(rows), 200))), ddof=0),
        in_batches(rows, min(len(rows) // 2, 9)),
    ):
        check(model, truth, promised_in_one_pass(model))


@pytest.mark.parametrize("seed", sorted({*SEEDS, 121}))  # whose sparse products round most
def test_routes_for_many_columns_on_a_few(seed):
    distinct, counts, order = problem(seed)
    rows, truth = distinct[order], solved(seed)
    with suppress(cf.ClosefitError):
        check(planned(Plan("dual"), distinct, counts=counts), truth, 0)
    for data in rows, sparse.csr_array(rows):
        with suppress(cf.ClosefitError), np.errstate(over="ignore", invalid="ignore"):
            model = planned(Plan(None, 60), data, 1 + seed % rows.shape[1])
            assert model.digits <= correct_digits(model.variances, truth)


def extreme_problem(seed):
    """Rows, and perhaps weights, with products beyond the range of float32 or of float64."""
    rng = np.random.default_rng(seed)
    width = int(rng.choice([2, 5]))
    rows = rng.normal(size=(600, width)) @ (np.eye(width) + 0.3)
    dtype, reach = [("f4", 44), ("f8", 170), ("f8", 320)][seed % 3]
    size = 10 ** (rng.choice([-1, -1, 0.82]) * reach * rng.uniform(0.4, 1))
    kind = rng.choice(["all", "column", "cancelling", "offset", "weights", "both"])
    weights = None
    if kind == "all":
        rows *= size
    elif kind == "column":
        rows[:, 1] *= size
    elif kind == "cancelling":  # in two rows that a sample misses
        rows[:, 1] = 0.0
        rows[[1, 2], 1] = size, -size
    elif kind == "offset":
        rows = (1 + rows * np.finfo(dtype).eps ** 0.5) * size
    else:
        weights = rng.uniform(1, 2, len(rows)) * size
        rows *= size ** (0.5 * (kind == "both"))
    return rows.astype(dtype), weights, size


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scale", [False, True])
def test_tiny_and_huge_values(seed, scale):
    rows, weights, size = extreme_problem(seed)
    truth = exact_variances(rows, weights, scale)
    options = {"weights": weights, "scale": scale}
    fits = [
        (11, lambda: cf.pca(rows, ddof=0, **options)),
        (11, lambda: compiled(rows, **options)),
        (11, lambda: cf.pca(strict.asarray(rows), ddof=0, **options)),
        (11, lambda: cf.pca(iter([rows[:100], rows[100:]]), ddof=0, **options)),
        (11, lambda: cf.pca(cf.Scatter.of(rows, weights=weights), ddof=0, scale=scale)),
        (11, lambda: planned(Plan("dual"), rows, 1, **options)),
    ]
    for held in np.asarray, sparse.csr_array, strict.asarray:
        fits.append((6, partial(planned, Plan(None, 60), held(rows), 1, **options)))
    if rows.dtype == np.float32:
        fits.append((5, partial(planned, Plan("gram32"), rows, 1, **options)))
    for promised, fit in fits:
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                model = fit()
        except cf.ClosefitError:
            assert not 1e-140 < size < 1e140
        else:
            check(model, truth, promised)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_more_columns_than_rows(seed):
    rng = np.random.default_rng(seed)
    count, width = int(rng.choice([4, 12])), int(rng.choice([130, 1500]))
    spreads = np.geomspace(1, 10.0 ** -rng.choice([1, 4, 10]), count)
    rows = rng.normal(size=(count, count)) * spreads @ rng.normal(size=(count, width))
    if seed % 4 == 0:
        rows = np.sign(rows) / 10
    rows = rows * 10 ** (rng.choice([0, 4]) * rng.uniform(-1, 1, width)) + rng.choice([0, 100])
    rows = (rows * 10.0 ** rng.choice([0, -22, 15])).astype(rng.choice(["f4", "f8"]))
    truth = exact_variances(rows)
    for data in rows, iter([rows[:3], rows[3:]]), sparse.csr_array(rows), strict.asarray(rows):
        model = cf.pca(data, ddof=0)
        assert model.route == "dual"
        check(model, truth, promised_in_one_pass(model))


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
    assert min(dual.digits, 11) <= digits(dual.variances[real], truth[real])

    monkeypatch.setattr(
        "closefit.engine.select._by_cost", lambda *_: cf.engine.select.Plan(None, 200)
    )
    for data in rows, sparse.csr_array(rows):
        model = cf.pca(data, 8, ddof=0)
        assert model.route == "iterative"
        np.testing.assert_allclose(model.variances, truth * real, rtol=1e-6)
        assert model.digits >= 6
        assert min(model.digits, 11) <= digits(model.variances, truth * real)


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
    dtype, k = rng.choice(["f8", "f8", "f4"]), rng.choice([None, 3, width // 5])
    if seed % 2:  # so that products in float32 may underflow or overflow
        rows *= 10 ** rng.uniform(-30, 22)
    return rows.astype(dtype), k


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
    promised = 5 if rows.dtype == np.float32 and rows.shape[1] > 64 else 11
    for small in 10**9, 0:
        monkeypatch.setattr(tuning, "COMPILED_VALUES", small)
        for data in rows, np.asfortranarray(rows):
            model = cf.pca(data, k, ddof=0)
            assert promised <= model.digits <= digits(model.variances, truth * real)
            assert_orthonormal(model.components)
    for model in cf.pca(iter([rows]), k, ddof=0), in_batches(rows, 6, k):
        assert promised_in_one_pass(model) <= model.digits <= digits(model.variances, truth * real)
