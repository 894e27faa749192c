"""Tells closing notes, and a laboratory's limits of detection, from the rows of data."""

import re
from itertools import takewhile

from closefit.sources.cells import Cell, Record, as_text
from .finding import Layout
from .summaries import Summaries

LIMITS = re.compile(r"(?:LO[DQR]|MDL|(?:detection|reporting) limits?)\W*", re.IGNORECASE)
_PROPERTY = re.compile(
    r"(?i)nominal|(upper |lower |[-+±] ?)?tol(\.|erance)?|[UL]SL|wavelength|mass|isotope|units?|DL"
)
"""What a row at the top may say about each column."""
_NOTE = re.compile(r"[*©]|\S+( \w+)?(:| =) |(\S+ ){5}")


def has_words(cells: list[Cell]) -> bool:
    """Whether a line has a word in it, which a mistyped row of numbers has not."""
    return any(re.search(r"(?<![\w.,])[^\W\d]{2}", as_text(cell)) for cell in cells)


class Closing:
    """Keeps the lines that a pass left out."""

    def __init__(self, layout: Layout, summaries: Summaries) -> None:
        self.layout, self.summaries = layout, summaries
        self.numeric = [j for j, role in enumerate(layout.roles) if role == "n"]
        self.notes: list[int] = []
        self.limits: list[int] = []

    def account(self) -> list[str]:
        kinds = ("totals", self.summaries.lines), ("notes", self.notes), ("limits", self.limits)
        return [f"{kind} on {_lines(lines)} left out" for kind, lines in kinds if lines]

    def has_numbers(self, cells: list[Cell]) -> bool:
        return "n" in self.layout.syntax.kinds(cells[j] for j in self.numeric if j < len(cells))

    def without_limits(self, records: list[Record], end: int) -> list[Record]:
        """The records less the limits at their top (0) or bottom (-1), unless the label repeats."""
        while len(records) > 1 and not self.summaries.options.keep_totals:
            (line, cells), others = records[end], records[:-1] if end else records[1:]
            labels = (as_text(cells[j]) for j in self.summaries.captions if j < len(cells))
            label = next(filter(LIMITS.fullmatch, labels), None)
            if not label or any(label in other.cells for other in others):
                break
            self.limits.append(line)
            records = others
        return records

    def refuse_properties(self, records: list[Record]) -> None:
        """Refuses first rows that seem to describe the columns, unless their label repeats."""
        top = list(takewhile(lambda r: _PROPERTY.fullmatch(as_text(r.cells[0])), records[:9]))
        options, below = self.summaries.options, records[len(top) :]
        if top and not options.keep_totals and all(r.cells[0] != top[0].cells[0] for r in below):
            reason = f'is labelled "{top[0].cells[0]}", and may be no sample'
            raise options.doubt(top[0].line, reason, top[-1].line)

    def without_footer(self, records: list[Record]) -> list[Record]:
        """The records less the notes and limits that close a table."""
        end = len(records)
        while end > 1 and self._is_note(
            records[end - 1].cells, self._is_set_apart(records, end - 1)
        ):
            self.notes.append(records[end - 1].line)
            end -= 1
        return self.without_limits(records[:end], -1)

    def _is_set_apart(self, records: list[Record], at: int) -> bool:
        """Whether an empty line comes between the last numbers and a record a little below."""
        for i in range(at, max(at - 20, 0), -1):
            if self.has_numbers(records[i].cells):
                break
            if records[i].line > records[i - 1].line + 1:
                return True
        return False

    def _is_note(self, cells: list[Cell], set_apart: bool) -> bool:
        if self.has_numbers(cells) or not has_words(cells):
            return False
        filled = [as_text(cell) for cell in cells if cell != ""]
        lone = len(cells) > 1 == len(filled) and (set_apart or bool(_NOTE.match(filled[0])))
        return lone or len(cells) < len(self.layout.names)


def _lines(numbers: list[int]) -> str:
    shown = ", ".join(map(str, sorted(numbers)[:5])) + (", …" if len(numbers) > 5 else "")
    return f"line {shown}" if len(numbers) == 1 else f"lines {shown}"
