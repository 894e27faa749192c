"""The accumulator gives the same sums by every backend, in every part and however it is merged."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from closefit.engine import Accumulator, Preconditioner, accumulate
from closefit.sources import ArraySource, Block, default_names

each_backend = pytest.mark.parametrize("expected_rows", [0, 10**9], ids=["blas", "kernel"])


@pytest.fixture
def rows(rng):
    rows = rng.normal(5, 1, (700, 4))
    rows[[3, 600], 1] = np.nan
    return rows


@pytest.fixture
def by(rng):
    return Preconditioner(np.full(4, 4.5), np.zeros(4), rng.normal(size=(2, 4)))


@each_backend
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize(
    ("part", "top", "left"), [("all", 0, 0), ("thin", 4, 4), ("crossed", 0, 4)]
)
def test_each_part_of_the_gram_matrix(rows, by, expected_rows, centred, part, top, left):
    moved = np.delete(rows, [3, 600], axis=0) - by.origin
    columns = np.c_[moved, moved @ by.directions.T]
    if centred:
        columns -= columns.mean(axis=0)
    sums = accumulate(ArraySource(rows), by, expected_rows=expected_rows, part=part)
    assert (sums.rows, sums.dropped, sums.weight) == (698, 2, 698)
    assert_allclose(sums.gram(centred), (columns.T @ columns)[top:, left:], atol=1e-10)


@each_backend
def test_two_halves_merge_into_the_whole(rng, rows, by, expected_rows):
    weights = rng.integers(1, 4, len(rows))
    block = Block(rows, default_names(4), range(len(rows)), weights * 1.0, counts=weights * 1.0)
    first, second = (Accumulator.of(half, by, expected_rows) for half in block.cut(350))
    merged = first + second

    repeated = np.repeat(rows, weights, axis=0)
    repeated = repeated[~np.isnan(repeated).any(axis=1)]
    centroid = merged.centroid()
    assert (centroid.rows, centroid.dropped, centroid.n) == (698, 2, len(repeated))
    assert_allclose(centroid.high, repeated.mean(axis=0))
    assert_allclose(merged.gram()[:4, :4] / (centroid.n - 1), np.cov(repeated.T))
