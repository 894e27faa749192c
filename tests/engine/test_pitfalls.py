"""Faults that users met in other tools, each with the right result."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import closefit as cf
from tests.helpers import assert_same_model, planted

SURVEY = np.array([5e5, 5e6, 100])


def peak_bytes(work):
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_whitening_a_very_thin_cloud(rng):
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    rows = rng.normal(size=(100, 3)) * [1, 1e-3, 1e-9] @ rotation
    assert_allclose(cf.pca(rows).transform(rows, whiten=True).std(axis=0, ddof=1), 1, rtol=1e-6)


def test_fitting_twice_gives_the_same_bits(rng):
    rows = rng.normal(size=(600, 100))
    first, second = cf.pca(rows, 5), cf.pca(rows, 5)
    assert_array_equal(first.components, second.components)
    assert_allclose(first.transform(rows).var(axis=0, ddof=1), first.variances)


def test_a_stream_that_starts_with_one_row(rng):
    rows = rng.normal(size=(40, 4))
    assert_same_model(cf.pca(iter([rows[:1], rows[1:]]), 2), cf.pca(rows, 2))


def test_a_stream_whose_main_direction_comes_late():
    blocks = [[[0, 2], [0, -2]]] + [[[1.5, 0], [-1.5, 0]]] * 50
    assert_array_equal(cf.pca(iter(blocks), 1).components, [[1, 0]])


def test_a_float16_memory_map_is_not_widened_whole(rng, tmp_path, one_thread):
    rows = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float16, (1_000_000, 10))
    rows[:] = np.tile(rng.normal(size=(1000, 10)), (1000, 1))
    assert peak_bytes(lambda: cf.pca(rows)) < rows.nbytes
    assert_allclose(cf.pca(rows, ddof=0).variances, cf.pca(rows[:1000], ddof=0).variances)


def test_float32_far_from_the_origin():
    rows = np.float32([[1, -1], [-1, 1], [0.1, 0.1], [-0.1, -0.1]]) + np.float32(1e4)
    assert_allclose(cf.pca(rows).components[0], [0.7071, -0.7071], atol=1e-4)


def test_a_plane_needs_no_copy_of_its_points(rng, one_thread):
    points = np.tile(rng.normal(size=(2000, 3)), (1000, 1))
    assert peak_bytes(lambda: cf.fit_plane(points)) < points.nbytes / 10


def test_scaled_variances_sum_to_the_columns():
    assert_allclose(
        cf.pca([[1, 2], [2, 1], [3, 5], [4, 3]], scale=True).variances, [1.529, 0.471], atol=5e-4
    )


def test_scores_are_centred():
    rows = [[10, 10], [11, 11], [12, 12]]
    assert_allclose(cf.pca(rows, 1).transform(rows)[:, 0], [-(2**0.5), 0, 2**0.5])


def test_a_patch_keeps_its_normal_when_moved(rng):
    patch = planted(rng, 200, [0.6, 0.5, 1e-3])[0]
    assert_allclose(cf.fit_plane(patch + SURVEY).normal, cf.fit_plane(patch).normal, atol=1e-9)


@pytest.mark.parametrize("count", [7, 30_001])
def test_constant_data_has_no_component(count):
    rows = np.full((count, 3), 0.1)
    model = cf.pca(rows)
    assert (model.rank, model.variances.tolist(), model.explained.tolist()) == (0, [0] * 3, [0] * 3)
    assert not cf.pca(rows, scale=True).variances.any()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_collinear_points_far_away_have_no_plane(dtype):
    points = SURVEY + np.linspace(0, 100, 50)[:, None] * [0.3, 0.7, 0.1]
    with pytest.raises(cf.ClosefitError, match="collinear"):
        cf.fit_plane(points.astype(dtype))
