"""Arrays that stay where they are stored, such as those of h5py, Zarr, xarray and AnnData."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from closefit.errors import ClosefitError
from closefit.types import Data
from .arrays import check_table
from .block import Block, rows_per_block
from .source import RowFunction, Source, Traits

_MOST_VALUES = 2**23
"""In one read, however the chunks lie."""


def is_stored(data: Data) -> bool:
    return all(hasattr(data, name) for name in ("shape", "dtype", "__getitem__"))


class StoredSource(Source):
    """Anything with a shape that can be sliced by rows. A slice may be dense or sparse."""

    is_compact = False

    def __init__(self, array: Data, open_slice: Callable[[Data], Source]) -> None:
        check_table(array.shape)
        if getattr(array, "format", None) == "csc":
            raise ClosefitError("this matrix is stored by columns. Save it as CSR, by rows.")
        self.array, self.open_slice = array, open_slice
        rows, width = map(int, array.shape)
        first = self._slice(0, few := min(rows, 2**14 // width + 8))
        density = first.traits.stored and first.traits.stored / few
        stored = None if density is None else int(density * rows) + 1
        self.schema, self.traits = first.schema, Traits(rows, stored=stored, cost=40)
        self.step = rows_per_block(max(int(density), width // 100, 1) if density else width)
        # A chunk is decoded whole, however few of its rows are wanted.
        chunk = np.ravel((getattr(array, "chunks", None) or [1])[0])[0]
        whole_chunks = max(self.step // chunk, 1) * chunk
        self.step = int(min(whole_chunks, max(_MOST_VALUES // width, self.step)))

    def _slice(self, start: int, stop: int) -> Source:
        part = self.array[start:stop]
        return self.open_slice(part if hasattr(part, "tocsr") else np.asanyarray(part))

    def blocks(self) -> Iterator[Block]:
        rows = self.traits.rows or 0
        for start in range(0, rows, self.step):
            part = self._slice(start, min(start + self.step, rows))
            if self.traits.stored is None:
                blocks = part.gather().cut(rows_per_block(len(self.columns)))
            else:
                blocks = (part.compact() if self.is_compact else part).blocks()
            yield from (
                replace(block, columns=self.columns).numbered_from(start) for block in blocks
            )

    def compact(self) -> Self:
        other = copy(self)
        other.is_compact = True
        return other

    def gather(self) -> Block:
        dense = copy(self)
        dense.is_compact = False
        return Source.gather(dense)


class XarraySource(StoredSource):
    """Its second coordinate names the columns, and results keep its first."""

    def __init__(self, array: Data, open_slice: Callable[[Data], Source]) -> None:
        super().__init__(array, open_slice)
        if array.dims[1] in array.coords:
            self.schema = self.schema.with_names(array.coords[array.dims[1]].values)

    def apply(
        self, function: RowFunction, names: Sequence[str] | str, dtype: Any = np.float64
    ) -> Data:
        along = self.array.dims[0]
        coords = {name: own for name, own in self.array.coords.items() if own.dims == (along,)}
        results, kind = super().apply(function, names, dtype), type(self.array)
        if isinstance(names, str):
            return kind(results, coords, [along], names)
        return kind(results, coords | {"column": list(names)}, [along, "column"])
