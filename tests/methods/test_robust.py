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
