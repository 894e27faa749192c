"""What a table needs from the reader of one file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path

from closefit.sources import Block, Source
from .options import Options

progress: ContextVar[Callable[[str, float], None]] = ContextVar(
    "progress", default=lambda _name, _share: None
)
"""Hears how far a pass over a file has come."""


class Reader(ABC):
    """One file. Its blocks count their rows from 0; the table numbers them."""

    name: str
    options: Options
    names: tuple[str, ...]
    """All columns that hold anything, in the file's order."""
    columns: tuple[str, ...]
    """The numeric ones."""
    guessed: Mapping[str, str] = {}
    """Those of them that seem to be no measurements."""
    may_have_codes = False
    """Whether it is a table in which people type 999 for a gap."""
    stamped: tuple[Path, tuple[int, ...]] | None = None
    """The file, and its stamp when it was opened."""
    named = True
    rows: int | None = None
    stored: int | None = None
    cost = 100
    left_out: Sequence[str] = ()
    """Phrases on what the last pass left out."""
    small = False
    """Whether the file is held in memory already."""
    epsilon: dict[str, float]
    """The relative spacing of each numeric column's values."""

    @abstractmethod
    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        """The numbers in `columns`, and the cells of `labels` as they stand."""

    @abstractmethod
    def account(self) -> list[str]:
        """Phrases that say how the file is read, and what the last pass left out."""

    def notes(self) -> list[str]:
        """Those of the phrases that a result keeps: all that is not plain."""
        return list(self.left_out)

    def compact(self, columns: tuple[str, ...]) -> Source | None:
        """The file in sparse blocks, if it is sparse."""
        return None
