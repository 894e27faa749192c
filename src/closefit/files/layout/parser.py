"""Turns the records below a header into numbers, and refuses whatever is not one."""

import re
from collections.abc import Iterable
from typing import cast

import numpy as np

from closefit.errors import ClosefitError, counted, option
from closefit.sources import Block
from closefit.sources.cells import Cell, Record, as_text, is_almost_a_number, reads_either_way
from closefit.types import Array, Floats
from ..options import Options
from .closing import Closing, has_words
from .finding import Layout, is_blank, is_comment
from .summaries import Summaries


class RowParser:
    """One pass over a table's records."""

    def __init__(
        self,
        layout: Layout,
        options: Options,
        columns: tuple[str, ...],
        labels: tuple[str, ...],
        whole: bool = False,
    ) -> None:
        """A `whole` table is judged in all its measurements, whichever are read."""
        self.layout, self.options, self.columns = layout, options, columns
        self.positions, self.label_positions = layout.positions(columns), layout.positions(labels)
        self.empty = [
            j for j, role in enumerate(layout.roles) if role == "_" and j not in self.positions
        ]
        measured = layout.positions([n for n in layout.having("n") if n not in layout.guessed])
        self.summaries = Summaries(
            layout, measured if whole and measured else self.positions, options
        )
        self.closing, self.rows = Closing(layout, self.summaries), 0
        self.unless_last: ClosefitError | None = None
        """What is wrong with a line of prose, should more data follow it."""

    def parse(self, records: Iterable[Record], last: bool) -> Block:
        """The rows among these records, which are the table's `last` or not."""
        kept: list[Record] = []
        rows: list[list[float]] = []
        records = [r for r in records if r.line >= self.layout.header.first_data]
        closing, summaries = self.closing, self.summaries
        records = self._without_blanks(records, last)
        if not self.rows:
            closing.refuse_properties(records := closing.without_limits(records, 0))
        for record in summaries.without(closing.without_footer(records) if last else records, last):
            if (numbers := self._numbers(record)) is not None:
                self.count(1)
                kept.append(record)
                rows.append(numbers)
                summaries.pending.append(record)
        values = np.array(rows, dtype=float).reshape(len(rows), len(self.columns))
        values = self.layout.syntax.with_gaps(values)
        summaries.refuse_unlabelled(kept, values)
        if not last:
            summaries.tally(values[len(values) - len(summaries.pending) :])
        if last and len(closing.notes) > max(self.rows, 10):
            raise ClosefitError(
                f"most lines from line {min(closing.notes)} on do not fit the table. "
                f"Set {option('sep', '…')}, or end the table with "
                f"{self.options.without(min(closing.notes))}."
            )
        low, labels = self._low(kept, values), self._labels(kept)
        return Block(values, self.columns, range(len(kept)), low=low, labels=labels)

    def _without_blanks(self, records: list[Record], last: bool) -> list[Record]:
        """Separators alone are a spreadsheet's blank line, or a logger's row without a reading."""
        filled = [r for r in records if not is_blank(r.cells)]
        if not self.options.keep_empty:
            return filled
        end = max((r.line for r in filled), default=0) if last else np.inf
        empty = [""] * max(len(self.layout.names), 2)
        rows = [r for r in records if r.line < end and list(r.cells) == empty]
        return sorted(filled + rows, key=lambda record: record.line)

    def count(self, rows: int) -> None:
        """Called on meeting data: prose may close a table, but not interrupt it."""
        self.rows += rows
        if self.unless_last:
            raise self.unless_last

    def _numbers(self, record: Record) -> list[float] | None:
        """A row's numbers, or None for a record that is not data."""
        cells, width, number = record.cells, len(self.layout.names), self.layout.number
        fits = len(cells) == width or (len(cells) > width and not any(map(as_text, cells[width:])))
        if is_comment(cells) and not (fits and self._is_labelled_row(record)):
            return None
        numbers = [number(cells, j) for j in self.positions] if fits else []
        if problem := self._problem(record, numbers, fits):
            self._refuse(record, problem)
            return None
        return cast(list[float], numbers)

    def _is_labelled_row(self, record: Record) -> bool:
        """Whether what starts like a comment is a label, such as #ref, with its numbers."""
        if self.layout.roles[0] != "t" or not self.closing.has_numbers(record.cells):
            return False
        if as_text(record.cells[0]).startswith("# ") and not self.options.keep_totals:
            reason = "starts as a comment does, but is a full row"
            raise self.options.doubt(record.line, reason)
        return True

    def _problem(self, record: Record, numbers: list[float | None], fits: bool) -> str | None:
        """What keeps a record from being a row, if anything does."""
        cells, layout = record.cells, self.layout
        if not fits:
            return (
                f"line {record.line} has {counted(len(cells), 'cell')}, "
                f"but the table has {len(layout.names)} columns. {self._ways_round(record.line)}"
            )
        for j in self.empty:
            if layout.syntax.kinds([cells[j]]) in "nt":
                advice = f"Include it with {option('numeric', layout.names[j])}."
                return f"{self._place(record, j)} is in a column that was empty. {advice}"
        for j, value in zip(self.positions, numbers, strict=True):
            if value is None or (abs(value) >= 1000 and self._is_doubtful(cells[j], j)):
                return self._complaint(record, j)
        return None

    def _is_doubtful(self, cell: Cell, j: int) -> bool:
        grouped = isinstance(cell, str) and self.layout.syntax.other_mark in cell
        return grouped and j in self.layout.fractional and reads_either_way(cell)

    def _refuse(self, record: Record, problem: str) -> None:
        """Raises, unless the record repeats the header or may be a closing note."""
        texts, names = list(map(as_text, record.cells)), self.layout.header.names
        if names and [text for text in texts if text] == [name for name in names if name]:
            return
        if not self._is_prose(record.cells):
            raise self.unless_last or ClosefitError(problem)
        self.closing.notes.append(record.line)
        words = f"line {record.line} has words among the rows. {self._ways_round(record.line)}"
        self.unless_last = self.unless_last or ClosefitError(words)

    def _ways_round(self, line: int) -> str:
        """The options that get a file read in spite of a line that is no row."""
        without = self.options.without
        if not self.rows:
            last = max(self.layout.solid - 1, line)
            return f"Correct it, or pass over it with {without(line, last)}."
        skip = without(line, line)
        return f"Correct it, end the table with {without(line)}, or pass over it with {skip}."

    def _is_prose(self, cells: list[Cell]) -> bool:
        if len(cells) == len(self.layout.names):
            wordy = len(cells) > 1 or " " in as_text(cells[0])
            return wordy and has_words(cells) and not self.closing.has_numbers(cells)
        kinds = self.layout.syntax.kinds(cells)
        labels = self.layout.roles.count("t") if "n" in kinds else 0
        return has_words(cells) and kinds.count("t") > kinds.count("n") + labels

    def _complaint(self, record: Record, j: int) -> str:
        cell, name, syntax = as_text(record.cells[j]), self.layout.names[j], self.layout.syntax
        if syntax.other_mark in cell and re.fullmatch(r"[-+\d.,]+", cell):
            return (
                f'{self._place(record, j)} does not go with the decimal mark "{syntax.decimal}" '
                f"of other cells. Correct it, or settle the mark with {option('decimal', '…')}."
            )
        header = self.layout.header
        if record.line == header.first_data and not (header.line or is_almost_a_number(cell)):
            hint = option("header", record.line)
            return f"{self._place(record, j)} is not a number. Correct it, or give {hint}."
        return f"{self._place(record, j)} is not a number. {syntax.remedy(cell, name)}"

    def _place(self, record: Record, j: int) -> str:
        where = "field" if self.options.transpose else "line"
        cell = as_text(record.cells[j])[:40]
        return f'{where} {record.line}, column "{self.layout.names[j]}": "{cell}"'

    def _low(self, records: list[Record], values: Floats) -> Floats | None:
        """The digits of long integers that float64 dropped."""
        long = np.argwhere((np.abs(values) >= 2**53) & (np.abs(values) < 2.0**100))
        low = np.zeros(values.shape)
        for i, j in long:
            cell = records[i].cells[self.positions[j]]
            if isinstance(cell, str) and cell.lstrip("+-").isdecimal():
                low[i, j] = int(cell) - int(values[i, j])
        return low if low.any() else None

    def _labels(self, records: list[Record]) -> tuple[Array, ...]:
        cells = ([as_text(record.cells[j]) for record in records] for j in self.label_positions)
        return tuple(np.array(column, object) for column in cells)
