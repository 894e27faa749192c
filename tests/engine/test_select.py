import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import io, sparse

import closefit as cf
from tests.helpers import assert_orthonormal, assert_same_model, by_svd, planted


@pytest.fixture
def by_route(take_route):
    def fit(route, *arguments, **options):
        take_route(route)
        model = cf.pca(*arguments, **options)
        take_route(None)
        assert model.route == route
        return model

    return fit


def assert_eigenpairs(model, rows):
    covariance, live = np.cov(rows.T), model.variances > 0
    residuals = model.components @ covariance - model.variances[:, None] * model.components
    assert (np.linalg.norm(residuals, axis=1)[live] <= 1e-6 * model.variances[live]).all()
    assert_orthonormal(model.components)


@pytest.mark.parametrize("shape", [(300, 140), (60, 400)])
@pytest.mark.parametrize("rank", [4, 50])
@pytest.mark.parametrize(
    ("dtype", "offset"), [("f8", 0), ("f8", 2**40), ("f4", 1000), ("i8", 2**50)]
)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_all_routes_agree(by_route, rng, shape, rank, dtype, offset, kind):
    factors = [
        rng.integers(-9, 9, s) * (rng.random(s) < 0.3) for s in [(shape[0], rank), (rank, shape[1])]
    ]
    plain = factors[0] @ factors[1]
    rows = kind((plain + offset * (np.arange(shape[1]) % 7 == 0)).astype(dtype))
    variances, components = by_svd(plain)
    live = min(rank, 6)
    for route in "scatter", "dual", "iterative":
        model = by_route(route, rows, 6)
        assert_allclose(
            model.variances[:live], variances[:live], rtol=1e-5 if dtype == "f4" else 1e-10
        )
        assert not model.variances[live:].any()
        assert_allclose(
            np.abs(np.sum(model.components[:live] * components[:live], axis=1)), 1, atol=1e-8
        )
        assert_allclose(model.total_variance, variances.sum(), rtol=1e-6)
        assert_allclose(
            model.transform(rows), (plain - plain.mean(axis=0)) @ model.components.T, atol=1e-3
        )
        assert_orthonormal(model.components)


@pytest.mark.parametrize("kind", [np.asarray, sparse.coo_matrix])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("route", ["dual", "iterative"])
def test_scale_weights_and_gaps_are_implicit(by_route, rng, kind, center, route):
    rows = rng.poisson(0.5, (200, 150)) * rng.uniform(1, 9, 150)
    rows[:, 0] += 1e6
    rows[5, 7], weights = np.nan, rng.integers(0, 3, 200) + (np.arange(200) == 5)
    options = {"scale": True, "counts": weights, "center": center}
    model = by_route(route, kind(rows), 5, **options)
    assert_same_model(model, cf.pca(rows, 5, **options), 1e-7)
    assert model.dropped == 1


@pytest.mark.parametrize(
    "spreads",
    [
        np.ones(200),
        np.linspace(1.02, 1, 200),
        [5] * 30 + [*np.linspace(3, 1, 170)],
        np.geomspace(1, 1e-18, 200),
    ],
    ids=["all tied", "flat", "more ties than a block", "steep"],
)
def test_hard_spectra(by_route, rng, spreads):
    rows = planted(rng, 400, spreads)[0]
    model = by_route("iterative", rows, 35)
    assert_allclose(model.variances, np.square(spreads[:35]), rtol=1e-8)
    assert model.residual <= 1e-6
    assert_eigenpairs(model, rows)


def test_iteration_never_passes_off_a_small_variance_as_zero(by_route, take_route, rng):
    rows = rng.normal(size=(300, 140)) * [1e9, *[1] * 139]
    found = by_route("iterative", rows, 3)
    take_route(None)
    exact = cf.pca(rows, 3)
    np.testing.assert_allclose(found.variances, exact.variances, rtol=1e-9)
    np.testing.assert_allclose(found.components, exact.components, atol=1e-3)


def test_a_huge_sparse_matrix(rng):
    cells = rng.integers(0, 200_000, (2, 100_000))
    matrix = sparse.coo_array(
        (np.r_[900, 800, 700, 20:40, np.ones(99_977)], cells), shape=(200_000, 200_000)
    )
    for method in cf.pca, cf.fit_line, cf.Scatter.of, cf.relations:
        with pytest.raises(cf.ClosefitError, match=r"GB, and this machine has .* k=50"):
            method(matrix)
    model = cf.pca(matrix, variance=0.9)
    assert (model.route, model.k) == ("iterative", 3)
    assert_allclose(model.transform(matrix).var(axis=0, ddof=1), model.variances)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_sparse_format_is_centred(kind, family):
    rows = np.array([[10, 1, 0], [10, -1, 0], [10.1, 1, 0], [10.1, -1, 0]])
    matrix = getattr(sparse, f"{kind}_{family}")(rows)
    model = cf.pca(matrix, 1)
    assert_allclose(model.components, [[0, 1, 0]], atol=1e-12)
    assert_allclose(model.transform(matrix)[:, 0], rows[:, 1])


def test_repeated_cells_add_up_and_the_input_stays_as_it_was():
    matrix = sparse.csr_array(([1.0, 2, 5, 4], [1, 1, 0, 1], [0, 3, 4, 4]), shape=(3, 2))
    assert_same_model(cf.pca(matrix), cf.pca([[5, 3], [0, 4], [0, 0]]))
    assert matrix.data.tolist() == [1, 2, 5, 4]


@pytest.mark.parametrize("name", ["matrix.npz", "matrix.mtx"])
def test_sparse_files(closefit, tmp_path, rng, name):
    matrix = sparse.random_array((3000, 2500), density=0.002, rng=rng, format="csr")
    (sparse.save_npz if name.endswith("npz") else io.mmwrite)(tmp_path / name, matrix)
    found = closefit(
        "pca", tmp_path / name, "-k", 3, "--json", "--scores", tmp_path / "s.npy"
    ).json()
    model = cf.pca(matrix, 3)
    assert found["route"] == "iterative"
    assert_allclose(np.load(tmp_path / "s.npy"), model.transform(matrix), atol=1e-9)


def test_iteration_folds_over_a_file(by_route, rng, tmp_path):
    rows = planted(rng, 9000, np.arange(1, 301) ** -1.0, mean=50)[0]
    np.save(tmp_path / "rows.npy", rows)
    assert_eigenpairs(by_route("iterative", tmp_path / "rows.npy", 4), rows)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "spreads",
    [
        np.arange(1, 301) ** -0.5,
        np.r_[[3] * 12, [1] * 288],
        np.r_[np.arange(200, 0, -1), [0] * 100],
    ],
    ids=["falling", "tied", "singular"],
)
def test_a_few_of_many_components_keep_all_variances(rng, spreads, dtype):
    rows = planted(rng, 900, spreads, mean=2)[0].astype(dtype)
    model, (variances, _) = cf.pca(rows, 20), by_svd(rows)
    tolerance = 1e-11 if dtype == "float64" else 1e-5
    assert model.route == "scatter"
    assert_allclose(model.variances, variances[:20], rtol=tolerance)
    assert_allclose(model.dropped_variances, variances[20:], atol=tolerance * variances[0])
    assert_orthonormal(model.components)
    covariance = np.cov(rows.astype(float).T)
    residuals = model.components @ covariance - model.variances[:, None] * model.components
    assert np.abs(residuals).max() < tolerance * variances[0]


@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_a_few_of_many_components_in_extreme_units(rng, unit):
    rows = planted(rng, 900, np.arange(1, 301) ** -0.5)[0]
    plain, model = cf.pca(rows, 20), cf.pca(rows * unit, 20)
    assert_allclose(model.variances / unit**2, plain.variances, rtol=1e-11)
    assert_allclose(model.components, plain.components, atol=1e-10)
