"""SciPy sparse matrices and arrays, in any format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from closefit.types import Array, Data, Floats
from .arrays import ArraySource, as_numbers
from .block import Block
from .schema import Schema
from .slices import even_slices
from .source import Traits, require_room

_STORED_PER_BLOCK = 2**21


@dataclass(frozen=True, slots=True)
class SparseBlock(Block):
    """Rows in compressed form, for the few steps that can use them so."""

    sparse = True

    def dense(self) -> Block:
        block = Block.of(self.values.toarray(), self.columns, self.numbers)
        return replace(block, weights=self.weights, labels=self.labels)

    def complete(self) -> Self:
        flawed = self._flawed_rows()
        if not len(flawed):
            return self
        self.finite()
        return self.take(np.setdiff1d(np.arange(len(self)), flawed))

    def finite(self) -> Self:
        for row in self._flawed_rows(np.isinf)[:1]:
            self.take([row]).dense().finite()
        return self

    def refuse_gaps(self) -> Self:
        for row in self._flawed_rows()[:1]:
            self.take([row]).dense().refuse_gaps()
        return self

    def incomplete(self) -> Array:
        return np.isin(np.arange(len(self)), self.finite()._flawed_rows())

    def mapped(self, factors: Floats, shifts: Floats) -> Self:
        rows = csr_array(self.values, dtype=np.float64, copy=True)  # only full columns are shifted
        rows.data = rows.data * factors[rows.indices] + shifts[rows.indices]
        return replace(self, values=rows.asformat(self.values.format))

    def project(self, high: Floats, low: Floats, directions: Floats) -> Array:
        rows, shift = self.finite().values, np.zeros(len(high))
        # Only a column with no zeros can have a mean that dwarfs its spread.
        full = np.ones(len(high), bool)
        for row in np.linspace(0, len(self) - 1, min(len(self), 5)).astype(int):
            full &= (
                np.bincount(rows.indices[slice(*rows.indptr[row : row + 2])], minlength=len(high))
                > 0
            )
        if full.any():
            shift = high * (np.bincount(rows.indices, minlength=len(high)) == len(self))
            rows = rows.astype(np.float64)
            rows.data -= shift[rows.indices]
        results = rows @ directions
        results -= np.einsum("j,j...", high - shift + low, directions)
        return results

    def _flawed_rows(self, test: Any = lambda values: ~np.isfinite(values)) -> Array:
        if not test(self.values.data).any():
            return np.empty(0, np.intp)
        cells = self.values.tocoo()
        return np.unique(cells.row[test(cells.data)])


class SparseSource(ArraySource):
    """A sparse matrix. Its blocks are dense, unless it is asked to be `compact`."""

    def __init__(self, data: Data, schema: Schema | None = None) -> None:
        as_numbers(np.empty(0, data.dtype))
        super().__init__(data)
        self.schema = schema or self.schema
        self.array = matrix = csr_array(data)
        if not matrix.has_canonical_format:
            self.array = matrix.copy()
            self.array.sum_duplicates()
        self.traits = Traits(self.rows, stored=self.array.nnz)

    def block(self, rows: slice) -> Block:
        return Block.of(self.array[rows].toarray(), self.columns, range(self.rows)[rows])

    def gather(self) -> Block:
        require_room(self)
        return super().gather()

    def select(self, positions: Sequence[int]) -> Self:
        return type(self)(self.array[:, list(positions)], self.schema.select(positions))

    def compact(self) -> "CompactSource":
        return CompactSource(self.array, self.schema)


class CompactSource(SparseSource):
    """The same matrix in `SparseBlock`s."""

    def blocks(self) -> Iterator[Block]:
        # A block's summary is as wide as the matrix, so it has to hold more than that.
        stored = max(_STORED_PER_BLOCK, 8 * len(self.columns))
        rows = stored * self.rows // (self.array.nnz + self.rows) + 1
        return map(self.block, even_slices(self.rows, rows))

    def gather(self) -> Block:
        return SparseBlock(self.array.tocsc(), self.columns, range(self.rows))

    def block(self, rows: slice) -> Block:
        numbers, whole = range(self.rows)[rows], self.array
        if numbers.step > 1:
            return SparseBlock(whole[rows], self.columns, numbers)
        # Slicing would copy the stored values on every pass.
        starts = whole.indptr[numbers.start : numbers.stop + 1]
        stored = slice(starts[0], starts[-1])
        view = csr_array((len(numbers), whole.shape[1]), dtype=whole.dtype)
        view.data, view.indices = whole.data[stored], whole.indices[stored]
        view.indptr = starts - starts[0]
        return SparseBlock(view, self.columns, numbers)
