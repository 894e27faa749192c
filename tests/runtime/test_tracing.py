import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from closefit.runtime.tracing import span, traced, when
from closefit.runtime.values import Variable

PYTHON_CONDITIONS = {
    "if": lambda x: 1 if x else 0,
    "and": lambda x: x and 1,
    "or": lambda x: x or 1,
    "not": lambda x: not x,
    "==": lambda x: 1 if x == 0 else 0,
    "!=": lambda x: 1 if x != 0 else 0,
    "in": lambda x: x in (0, 1),
}


@pytest.mark.parametrize("condition", PYTHON_CONDITIONS.values(), ids=PYTHON_CONDITIONS)
@pytest.mark.parametrize("stand_in", ["real", "index", "vector", "variable"])
def test_python_cannot_branch_on_a_traced_value(condition, stand_in):
    @traced
    def kernel(matrix):
        stand_ins = {
            "real": matrix[0, 0],
            "index": matrix.shape[0],
            "vector": matrix.along(0, 0),
            "variable": Variable(matrix[0, 0]),
        }
        condition(stand_ins[stand_in])

    with pytest.raises(TypeError, match="`when` or `choose`"):
        kernel(np.zeros((1, 8)))


def test_a_matrix_is_neither_true_nor_false():
    with pytest.raises(TypeError, match="is not None"):
        traced(bool)(np.zeros((1, 8)))


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt, operator.gt])
def test_when_and_choose_branch_as_python_would(compare):
    @traced
    def kernel(values, limit, out):
        for j in span(0, values.shape[1]):
            holds = compare(values[0, j], limit)
            out[0, j] = holds.choose(limit, 0.0)
            with when(holds):
                out[1, j] = limit

    values, out = np.array([[1, 1.5, 2, np.nan]]), np.zeros((2, 4))
    kernel(values, 1.5, out)
    assert_array_equal(out, np.tile(1.5 * compare(values, 1.5), (2, 1)))


def test_numbers_are_broadcast_over_vectors():
    def formula(x, a):
        return (1 - a * x) / (x - a) + 2 / -x

    @traced
    def kernel(values, a):
        values[1, 0] = formula(values.along(0, 0, 4), a)

    values = np.array([[1.0, 2, 3, 4], [0, 0, 0, 0]])
    kernel(values, 0.3)
    assert_array_equal(values[1], formula(values[0], 0.3))
