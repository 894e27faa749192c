"""The compiled products against rational arithmetic, in every layout and at every ragged edge."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from closefit.engine.gram.kernels import narrow_gram

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda values: np.repeat(np.repeat(values, 2, 0), 3, 1)[::2, ::3],
    "backwards": lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
}
rational = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


@given(
    rows=st.sampled_from([0, 1, 7, 255, 256, 257, 4096, 4097, 9000]),
    width=st.integers(1, 40),
    count=st.integers(0, 5),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from(["float64", "float32", "int16"]),
    weighted=st.booleans(),
    exact=st.booleans(),
)
def test_the_products_are_those_of_numpy(rows, width, count, layout, dtype, weighted, exact):
    rng = np.random.default_rng([rows, width])
    values = LAYOUTS[layout](rng.normal(50, 9, (rows, width)).astype(dtype))
    origin, directions = rng.normal(50, 1, width), rng.normal(size=(count, width))
    weights, offsets = rng.integers(0, 4, rows).astype(float), rng.normal(size=count)

    moved = values - origin
    columns = np.column_stack([np.ones(rows), moved, moved @ directions.T - offsets])
    expected = columns.T * (weights if weighted else 1) @ columns
    found = narrow_gram(
        values, weights if weighted else weights[:0], origin, offsets, directions, exact
    )
    sizes = np.sqrt(expected.diagonal())
    assert (np.abs(found - expected) <= 1e-13 * np.outer(sizes, sizes)).all()


@given(st.sampled_from([40, 256, 300]), st.integers(2, 9), st.sampled_from([0, 1e3]), st.booleans())
def test_an_exact_preconditioned_column_keeps_the_digits_that_cancel(rows, width, mean, far_row):
    rng = np.random.default_rng([rows, width])
    axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
    scores = rng.normal(size=(rows, width)) * [*[1] * (width - 1), 1e-11]
    scores[3, 0] *= 1e3 if far_row else 1
    units = 10.0 ** rng.integers(-6, 6, width)
    values, direction = (scores @ axes + mean) * units, axes[-1:] / units
    origin = values.mean(axis=0)

    along = (rational(values) - rational(origin)) @ rational(direction[0])
    found = narrow_gram(values, np.empty(0), origin, np.zeros(1), direction, True)[-1, -1]
    assert abs(found / float(along @ along) - 1) < 1e-14
