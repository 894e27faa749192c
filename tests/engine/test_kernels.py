"""The compiled route against NumPy and exact arithmetic, in every layout and at every edge."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import closefit as cf
from tests.hard_cases import exact
from tests.helpers import digits

pytestmark = pytest.mark.usefixtures("compiled")

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda values: np.repeat(np.repeat(values, 2, 0), 3, 1)[::2, ::3],
    "backwards": lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
}


@given(
    rows=st.sampled_from([7, 255, 256, 257, 4096, 4097, 9000]),
    width=st.integers(1, 40),
    thinnest=st.sampled_from([1, 1e-3, 1e-7]),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from(["float64", "float32", "int16"]),
    weighted=st.booleans(),
)
def test_the_covariance_is_that_of_numpy(rows, width, thinnest, layout, dtype, weighted):
    rng = np.random.default_rng([rows, width])
    axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
    values = rng.normal(0, 90, (rows, width)) * np.geomspace(1, thinnest, width) @ axes + 50
    values = LAYOUTS[layout](values.astype(dtype))
    weights = np.arange(rows) % 4 if weighted else None

    expected = np.atleast_2d(np.cov(values.astype(float).T, fweights=weights))
    found = cf.pca(values, counts=weights).covariance()
    assert np.abs(found - expected).max() <= 1e-13 * expected.max()


@given(st.sampled_from([40, 256, 300]), st.integers(2, 9), st.sampled_from([0, 1e3]), st.booleans())
def test_a_thin_direction_keeps_the_digits_that_cancel(rows, width, mean, far_row):
    rng = np.random.default_rng([rows, width])
    axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
    scores = rng.normal(size=(rows, width)) * [*[1] * (width - 1), 1e-8]
    scores[3, 0] *= 1e3 if far_row else 1
    values = (scores @ axes + mean) * 10.0 ** rng.integers(-6, 6, width)
    assert digits(cf.pca(values, ddof=0).variances, exact(values)[0] / rows) >= 11
