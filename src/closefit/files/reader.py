"""What a table needs from the reader of one file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

from closefit.sources import Block, Source

progress: ContextVar[Callable[[str, float], None]] = ContextVar(
    "progress", default=lambda _name, _share: None
)
"""Hears how far a pass over a file has come."""


class Reader(ABC):
    """One file. Its blocks count their rows from 0; the table numbers them."""

    name: str
    names: tuple[str, ...]
    """All columns that hold anything, in the file's order."""
    columns: tuple[str, ...]
    """The numeric ones."""
    counters: tuple[str, ...] = ()
    """The numeric columns that count up by one at the top, as ids do."""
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

    def compact(self, columns: tuple[str, ...]) -> Source | None:
        """The file in sparse blocks, if it is sparse."""
        return None


def counts_up(values: Sequence[float | None]) -> bool:
    """Whether some values are whole numbers in a row, and more than chance would make so."""
    first = values[0] if len(values) > 4 else None
    return (
        first is not None and first % 1 == 0 and all(v == first + i for i, v in enumerate(values))
    )
