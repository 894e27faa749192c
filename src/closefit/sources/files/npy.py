"""NumPy's `.npy` files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from closefit.errors import ClosefitError
from closefit.sources.arrays import ArraySource, as_numbers
from closefit.sources.block import Block, rows_per_block
from closefit.sources.files.grid.cells import Syntax
from closefit.sources.files.options import Options
from closefit.sources.files.reader import Reader, progress
from closefit.sources.slices import even_slices
from closefit.types import Array


class NpyReader(Reader):
    """An array on disk. Each block maps the file anew, so its pages are let go after use."""

    named = False
    rows: int

    def __init__(self, name: str, path: Path, options: Options) -> None:
        self.name, self.path, self.options = name, path, options
        source = ArraySource(self._array())
        self.names, self.rows = source.columns, source.rows
        self.grain = dict(zip(source.columns, source.grain, strict=True))
        labels = options.among(self.names).labels
        self.columns = tuple(name for name in self.names if name not in labels)

    def _array(self) -> Array:
        try:
            array = as_numbers(np.load(self.path, mmap_mode="r"), "the array")
        except (ValueError, EOFError) as error:
            raise ClosefitError(f"not a whole array of numbers ({error}).") from None
        array = array[:, None] if array.ndim == 1 else array
        return array.T if self.options.transpose else array

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        position = {name: j for j, name in enumerate(self.names)}
        syntax = Syntax(marks=self.options.na)
        for rows in even_slices(self.rows, rows_per_block(len(self.names))):
            values = self._array()[rows]
            block = Block.of(values, self.names, range(len(values)))
            if columns != self.names:
                block = block.select([position[name] for name in columns])
            if labels:
                import polars as pl

                carried = pl.DataFrame({name: values[:, position[name]] for name in labels})
                block = replace(block, labels=carried)
            progress.get()(self.name, rows.stop / self.rows)
            yield replace(block, values=syntax.with_gaps(block.values))

    def account(self) -> list[str]:
        return ["a NumPy array", *self.options.account()]
