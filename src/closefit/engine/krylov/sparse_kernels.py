"""Compiled loops over a sparse matrix X in CSR form.

Row i has the `data` and `columns` from `starts[i]` to `starts[i + 1]`. These three arrays and the
weights are each passed as a matrix of one row.
"""

from collections.abc import Iterator

import numpy as np

from closefit.runtime.tracing import span, traced, when
from closefit.runtime.values import Matrix, Value, Variable, mul_add, vector
from . import SWEEP


def _stored(
    data: Matrix, columns: Matrix, starts: Matrix, i: Value
) -> Iterator[tuple[Value, Value]]:
    """A loop over the column and the value of each stored cell of row i."""
    for at in span(starts[0, i].astype(np.int64), starts[0, i + 1].astype(np.int64)):
        yield columns[0, at].astype(np.int64), data[0, at].astype(np.float64)


@traced
def add_column_sums(
    data: Matrix, columns: Matrix, starts: Matrix, weights: Matrix, shift: Matrix, sums: Matrix
) -> None:
    """Per column, over its stored values less `shift`: count, weight, sum and sum of squares."""
    for i in span(0, weights.shape[1]):
        weight = weights[0, i]
        with when(weight > 0.0):
            for j, stored in _stored(data, columns, starts, i):
                value = stored - shift[0, j]
                terms = [weight.like(1.0), weight, weight * value, weight * value * value]
                sums[j, 0] = sums.along(j, 0, len(terms)) + vector(terms)


@traced
def add_both_products(
    data: Matrix,
    columns: Matrix,
    starts: Matrix,
    weights: Matrix,
    directions: Matrix,
    scores: Matrix,
    products: Matrix,
) -> None:
    """Adds X·directions to the scores, and then Xᵀ times the weighted scores to the products."""
    for i in span(0, weights.shape[1]):
        total = Variable(scores.along(i, 0, SWEEP))
        for j, value in _stored(data, columns, starts, i):
            total.add_product(value, directions.along(j, 0, SWEEP))
        scores[i, 0] = total.get()
        weighted = total.get() * weights[0, i]
        for j, value in _stored(data, columns, starts, i):
            products[j, 0] = mul_add(value, weighted, products.along(j, 0, SWEEP))
