"""One or several files, as one source."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from closefit.errors import ClosefitError, check_columns, counted, listing, printable
from closefit.files.reader import Reader
from closefit.sources import Block, Source
from closefit.types import Floats, Indices


@contextmanager
def about(name: str) -> Iterator[None]:
    """Puts a file's name before whatever goes wrong with it."""
    try:
        yield
    except ClosefitError as error:
        raise ClosefitError(f"{name}: {error}") from None
    except OSError as error:
        raise ClosefitError(f"cannot read {name}: {error.strerror or error}.") from None


class Table(Source):
    """The rows of one or several files. They stay on disk and are read when they are needed.

    Attributes:
        columns: The names of the numeric columns.
        labels: The names of the columns of text or dates.
        description: How the files were read, and what was left out.
    """

    def __init__(self, readers: Sequence[Reader], repeatable: bool = True) -> None:
        self.readers, self.repeatable, first = readers, repeatable, readers[0]
        for reader in readers[1:]:
            if odd := sorted(set(first.columns) ^ set(reader.columns)):
                raise ClosefitError(
                    f"{first.name} and {reader.name} are not one table: only one of them has "
                    f"numbers in {listing(odd)}. Give files with the same columns."
                )
        self.columns, self.named = first.columns, first.named
        shared = set(first.names).intersection(*(reader.names for reader in readers))
        self.names = tuple(name for name in first.names if name in shared)
        numeric = set(self.columns)
        self.labels = tuple(name for name in self.names if name not in numeric)
        self.epsilon = np.array([max(r.epsilon[name] for r in readers) for name in self.columns])
        self.effort = max(reader.effort for reader in readers)
        self.stored = first.stored if len(readers) == 1 else None
        self.carried: tuple[str, ...] = ()

    @cached_property
    def _held(self) -> list[Block] | None:
        """The rows of small files, which are parsed once."""
        small = len(self.readers) <= 16 and all(reader.small for reader in self.readers)
        return list(self._read()) if small else None

    @property
    def rows(self) -> int | None:  # type: ignore[override]
        """The number of rows, where that is known without a pass over a large file."""
        if self._held is not None:
            return sum(map(len, self._held))
        counts = [reader.rows for reader in self.readers if reader.rows is not None]
        return sum(counts) if len(counts) == len(self.readers) else None

    def blocks(self) -> Iterator[Block]:
        return self._read() if self._held is None else iter(self._held)

    def _read(self) -> Iterator[Block]:
        start = 0
        for reader in self.readers:
            with about(reader.name):
                for block in reader.blocks(self.columns, self.carried):
                    if len(block):
                        yield replace(block, numbers=range(start, start + len(block)))
                        start += len(block)

    def compact(self) -> Source:
        return (self.stored is not None and self.readers[0].compact(self.columns)) or self

    def _with(self, columns: tuple[str, ...], carried: tuple[str, ...]) -> Self:
        table = copy(self)
        vars(table).pop("_held", None)
        table.columns, table.carried = columns, carried
        return table

    def select(self, positions: Sequence[int]) -> Self:
        table = self._with(tuple(self.columns[j] for j in positions), self.carried)
        table.epsilon = self.epsilon[list(positions)]
        return table

    def carrying(self, names: Sequence[str]) -> Self:
        """The table with these columns' cells in the `labels` of every block."""
        check_columns(names, self.names)
        return self._with(self.columns, tuple(names))

    def to_numpy(self) -> Floats:
        """(n, m) The numeric columns, with NaN for a gap."""
        empty = np.empty((0, len(self.columns)))
        return np.concatenate([empty, *(block.floats() for block in self.blocks())])

    def label(self, name: str) -> list[object]:
        """(n,) The cells of one column, as the file has them."""
        return self.cells(name)

    def cells(self, name: str, at: Indices | None = None) -> list[Any]:
        cells = []
        for block in self.carrying([name]).blocks():
            wanted = block if at is None else block.take(np.isin(block.positions, at))
            cells += wanted.labels[name].to_list()
        return cells

    @property
    def description(self) -> str:
        """How the files were read, and what was left out, in one line."""
        names: dict[str, list[str]] = {}
        for reader in self.readers:
            names.setdefault(", ".join(reader.account()), []).append(reader.name)
        parts = [
            f"{same[0] if len(same) == 1 else counted(len(same), 'file')} as {account}"
            for account, same in names.items()
        ]
        parts.append(counted(len(self.readers[0].columns), "numeric column"))
        if self.labels:
            parts.append(f"labels {listing(self.labels)}")
        return "; ".join(parts)

    @property
    def origin(self) -> str:
        """The same for a report, which gets passed on, so the folders stay out of it."""
        description = self.description
        for reader in self.readers:
            description = description.replace(reader.name, PurePath(reader.name).name)
        return f"Read {description}."

    def __repr__(self) -> str:
        return f"Table: {printable(self.description)}"
