"""One or several files, as one source."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any, Literal, Self

import numpy as np

from closefit.errors import ClosefitError, check_columns, counted, listing, option, warn
from closefit.sources import Block, Schema, Source, Traits
from closefit.sources.columns import measurements
from closefit.sources.roles import EMPTY
from .options import split_lists
from .paths import stamp
from .reader import Reader


@contextmanager
def about(name: str) -> Iterator[None]:
    """Puts a file's name before whatever goes wrong with it."""
    try:
        yield
    except ClosefitError as error:
        raise ClosefitError(f"{name}: {error}") from None
    except OSError as error:
        raise ClosefitError(f"cannot read {name}: {error.strerror or error}.") from None


class FileSource(Source):
    """Rows that stay on disk, and are read on every pass."""

    home: Literal["local", "remote"] = "local"

    def __init__(self, readers: Sequence[Reader], repeatable: bool = True) -> None:
        # A part with no rows cannot show what its columns hold.
        readers = [each for each in readers if getattr(each, "rows", None) != 0] or readers
        self.readers, self.repeatable, first = readers, repeatable, readers[0]
        for reader in readers[1:]:
            if odd := sorted(set(first.columns) ^ set(reader.columns)):
                raise ClosefitError(
                    f"{first.name} and {reader.name} are not one table: only one of them has "
                    f"numbers in {listing(odd)}. Give files with the same columns."
                )
        shared = set(first.names).intersection(*(reader.names for reader in readers))
        self.names = tuple(name for name in first.names if name in shared)
        numeric = set(first.columns)
        self.labels = tuple(name for name in self.names if name not in numeric)
        epsilon = np.array([max(r.epsilon[name] for r in readers) for name in first.columns])
        guessed = {
            name: why
            for reader in readers
            for name, why in reader.guessed.items()
            if why != EMPTY or all(other.guessed.get(name) == EMPTY for other in readers)
        }
        vouched = split_lists(first.options.numeric, self.names)
        codes = frozenset(first.columns if first.may_have_codes else ()).difference(vouched)
        reading = partial(_notes, readers)
        self.schema = Schema(
            first.columns, epsilon, self.labels, first.named, None, guessed, codes, reading
        )
        self.whole = self.schema
        self.stored = first.stored if len(readers) == 1 else None
        self.carried: tuple[str, ...] = ()
        self._warned: set[str] = set()

    @cached_property
    def _held(self) -> list[Block] | None:
        """The rows of small files, which are parsed once."""
        small = len(self.readers) <= 16 and all(reader.small for reader in self.readers)
        return list(self._read()) if small else None

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        """The rows are known where that takes no pass over a large file."""
        held = self._held
        counts = [r.rows for r in self.readers] if held is None else [len(b) for b in held]
        rows = None if None in counts else sum(filter(None, counts))
        cost = max(reader.cost for reader in self.readers)
        return Traits(rows, self.repeatable, self.home, self.stored, cost)

    def blocks(self) -> Iterator[Block]:
        self.check_unchanged()
        return self._read() if self._held is None else iter(self._held)

    def _read(self) -> Iterator[Block]:
        start = 0
        for reader in self.readers:
            with about(reader.name):
                for block in reader.blocks(self.columns, self.carried):
                    if len(block):
                        yield replace(block, numbers=range(start, start + len(block)))
                        start += len(block)
            # Prose and withheld points are left out too, but those are no guesses about data.
            guessed = [
                phrase for phrase in reader.left_out if phrase.startswith(("totals", "limits"))
            ]
            if guessed and reader.name not in self._warned:
                self._warned.add(reader.name)
                warn(
                    f"{reader.name}: {', '.join(guessed)}. {option('keep_totals')} would keep them."
                )
        self.check_unchanged()

    def check_unchanged(self) -> None:
        """Refuses files whose rows may not go with the names and the layout that were read."""
        for reader in self.readers:
            if (
                reader.stamped
                and (path := reader.stamped[0]).exists()
                and stamp(path) != reader.stamped[1]
            ):
                raise ClosefitError(
                    f"{reader.name} has changed since it was opened. Read it again."
                )

    @property
    def paths(self) -> list[str]:
        """The files, as the user named them."""
        return [reader.name for reader in self.readers]

    def compact(self) -> Source:
        self.check_unchanged()
        return (self.stored is not None and self.readers[0].compact(self.columns)) or self

    def _with(self, **changes: Any) -> Self:
        table = copy(self)
        vars(table).pop("_held", None)
        vars(table).update(changes)
        return table

    def select(self, positions: Sequence[int]) -> Self:
        return self._with(schema=self.schema.select(positions))

    def carrying(self, names: Sequence[str]) -> Self:
        check_columns(names, self.names)
        return self._with(carried=tuple(names))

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
        parts.append(counted(len(measurements(self.whole, self.whole.columns)), "numeric column"))
        if self.labels:
            parts.append(f"labels {listing(self.labels)}")
        for name in self.whole.all_labels[len(self.labels) :][:3]:
            why = self.whole.guessed[name]
            parts.append(f'"{name}" as {why}, unless given {option("numeric", name)}')
        return "; ".join(parts)

    @property
    def origin(self) -> str:
        """The same for a report, which gets passed on, so the folders stay out of it."""
        description = self.description
        for reader in self.readers:
            description = description.replace(reader.name, PurePath(reader.name).name)
        return f"Read {description}."


def _notes(readers: Sequence[Reader]) -> list[str]:
    """A sentence for each file that is not plain. Its folder stays out, as results travel."""
    notes = {reader.name: ", ".join(reader.notes()) for reader in readers}
    if len(set(notes.values())) == 1:
        return [f"As read: {note}." for note in set(notes.values()) if note]
    return [f"As read from {PurePath(name).name}: {note}." for name, note in notes.items() if note]
