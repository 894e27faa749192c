"""NumPy's `.npy` files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from closefit.errors import refusing
from closefit.sources import ArraySource, Block, as_numbers, choose, even_slices, rows_per_block
from closefit.types import Array, Floats
from .options import Options
from .reader import Reader, progress


class NpyReader(Reader):
    """An array on disk. Each block maps the file anew, so its pages are let go after use."""

    named = False
    rows: int

    def __init__(self, name: str, path: Path, options: Options) -> None:
        self.name, self.path, self.options = name, path, options
        source = ArraySource(self._array())
        self.names, self.rows = source.columns, source.rows
        self.epsilon = dict(zip(source.columns, source.schema.epsilon, strict=True))
        labels = options.among(self.names).labels
        self.columns = tuple(name for name in self.names if name not in labels)

    def _array(self) -> Array:
        with refusing("not a whole array of numbers ({}).", ValueError, EOFError):
            array = as_numbers(np.load(self.path, mmap_mode="r"), "the array")
        array = array[:, None] if array.ndim == 1 else array
        return array.T if self.options.transpose else array

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        syntax = self.options.syntax()
        for rows in even_slices(self.rows, rows_per_block(len(self.names))):
            block = choose(ArraySource(self._array()[rows]), columns).carrying(labels).gather()
            progress.get()(self.name, rows.stop / self.rows)
            yield replace(block, values=syntax.with_gaps(block.values))

    def account(self) -> list[str]:
        return ["a NumPy array", *self.options.account()]


def write_npy(file: BinaryIO, parts: Iterator[Floats], width: int) -> None:
    """NumPy pads its header so that the number of rows can be put in afterwards."""

    def write_header(rows: int) -> None:
        header = {"descr": dtype.str, "fortran_order": False, "shape": (rows, width)}
        np.lib.format.write_array_header_1_0(file, header)

    rows, dtype = 0, np.dtype(np.float64)
    write_header(rows)
    for numbers in parts:
        file.write(np.ascontiguousarray(numbers).data)
        rows, dtype = rows + len(numbers), numbers.dtype
    file.seek(0)
    write_header(rows)
