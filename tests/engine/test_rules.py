"""Each rule of the engine, on a small problem that goes wrong without it."""

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard

import closefit as cf
from closefit.engine import Request, Spectrum, centre, orient, svd
from closefit.engine.dense import gram_root
from closefit.engine.gram.blas import product
from closefit.engine.refinement.estimate import Estimate, averaging_factors
from closefit.engine.summing import RUN_ERROR, SQUARING_ERROR, squaring_error
from closefit.sklearn import PCA
from closefit.sources import ArraySource
from closefit.types import EPSILON
from tests.helpers import by_svd, planted


def test_a_near_tie_does_not_flip_a_sign():
    vectors = np.array([[1, -1 - 1e-9], [-1 - 1e-9, 1], [1, -1.001]])
    assert_array_equal(np.sign(orient(vectors)[:, 0]), [1, 1, -1])


def test_a_long_mean_of_repeated_values_is_exact():
    values = np.repeat([0.1, 0.0, 0.7, 0.0], [99_999, 1, 99_999, 1])[:, None]
    values[0] = 0.0
    block = ArraySource(values).gather()
    exact = (99_998 * np.longdouble(0.1) + 99_999 * np.longdouble(0.7)) / len(values)
    centroid, _ = centre(block)
    assert abs(centroid.high[0] - exact) <= EPSILON * exact


@pytest.mark.parametrize("repeats", [False, True])
def test_the_squaring_error_covers_that_of_a_gram_matrix(rng, repeats):
    rows = rng.choice([0.1, 0.7], (4000, 8)) if repeats else rng.normal(size=(4000, 8))
    exact = np.square(rows.T.astype(np.longdouble), order="C").sum(axis=1)
    roundings = np.abs((rows.T @ rows).diagonal() / exact - 1) / EPSILON
    assert roundings.max() <= squaring_error(rows, ArraySource(rows).gather())


def test_the_averaged_error_covers_that_of_each_variance(rng):
    rows = rng.normal(size=(300, 70))
    gram, longer = rows.T @ rows, rows.astype(np.longdouble)
    vectors = np.linalg.eigh(gram).eigenvectors.T
    errors = np.abs(np.sum(vectors @ (gram - longer.T @ longer) * vectors, axis=1))
    factors = averaging_factors(vectors, gram, np.sqrt(gram.diagonal()), SQUARING_ERROR)
    assert (errors <= factors**2 * SQUARING_ERROR * EPSILON * (vectors**2 @ gram.diagonal())).all()


def test_wide_rows_that_centre_exactly_keep_seven_digits(rng):
    # Signs and powers of two keep every value exact, so the spectrum is known.
    spreads = 2.0 ** -np.arange(0, 45, 3)
    rows = hadamard(16)[:, 1:] * spreads @ hadamard(256)[rng.permutation(256)[:15]]
    assert_allclose(cf.pca(rows, 15, ddof=0).variances, 256 * spreads**2, rtol=1e-7)


def test_iteration_does_not_take_a_tiny_column_for_rounding(rng, take_route):
    large, tiny = rng.normal(size=(2, 60, 1))
    rows = np.c_[large * 2.0 ** np.arange(8), tiny * 1e-14]
    expected = cf.pca(rows, 2).variances
    take_route("iterative, then scatter")
    assert expected[1] > 0
    assert_allclose(cf.pca(rows, 2).variances, expected, rtol=1e-6)


def test_a_total_of_shares_is_constant(rng):
    amounts = rng.random((200, 60))
    totals = (amounts / amounts.sum(axis=1, keepdims=True)).cumsum(axis=1)[:, -1]
    assert cf.pca(np.c_[amounts[:, :2], totals], scale=True).rank == 2


def test_a_cholesky_root_stops_at_rounding(rng):
    for _ in range(20):
        rows = rng.normal(size=(2, 5))
        assert len(gram_root(rows.T @ rows)) == 2


def test_columns_of_any_size_keep_their_digits(rng):
    sizes = rng.permutation(np.geomspace(1, 1e-60, 30))
    rows = rng.normal(size=(60, 30)) * sizes
    # The product of the singular values is that of a QR's diagonal, which scaling does not harm.
    expected = np.log(np.abs(np.linalg.qr(rows, mode="r").diagonal())).sum()
    assert_allclose(np.log(svd(rows)[0]).sum(), expected, atol=1e-11, rtol=0)


def test_an_unwanted_component_close_to_its_error_is_not_reported():
    centroid, _ = centre(ArraySource(np.eye(3)).gather())
    spectrum = Spectrum(centroid, np.ones(3), np.ones(3), np.array([1, 1e-7, 2e-8]), np.eye(3))
    estimate = Estimate(spectrum, squaring_error=np.full(3, 1e-8), product_error=np.zeros(3))
    assert estimate.meets(Request(leading=1))
    assert estimate.without_noise().rank == 2


def test_many_merges_leave_a_zero_variance_zero(rng):
    parts = rng.integers(0, 100, (1500, 3, 2)).astype(float)
    total = sum(cf.Scatter.of(np.c_[part, part.sum(axis=1)]) for part in parts)
    assert cf.pca(total).rank == 2


def test_batches_that_outweigh_the_first_keep_their_digits(rng):
    first = rng.normal(size=(50, 3))
    later = planted(rng, 50, [1e6, 1e6, 1])[0]
    estimator = PCA().partial_fit(first).partial_fit(later)
    assert_allclose(estimator.explained_variance_, by_svd(np.r_[first, later])[0], rtol=1e-9)


def test_the_noise_variance_survives_cancellation(rng):
    rows = planted(rng, 50, [1, 1e-7, 1e-7])[0]
    assert_allclose(PCA(1).fit(rows).noise_variance_, 1e-14, rtol=1e-6)


@pytest.mark.parametrize("held", [np.asarray, strict.asarray])
def test_a_long_product_of_equal_terms_rounds_little(rng, held):
    row, count = rng.random(3), 2**20
    rows = held(np.tile(row, (count, 1)))
    found = np.asarray(product(rows[:, :1], rows))[0]
    assert_allclose(found, count * row[0] * row, rtol=3 * RUN_ERROR)
