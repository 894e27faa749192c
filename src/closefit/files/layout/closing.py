"""Tells closing notes, and a laboratory's limits of detection, from the rows of data."""

import re
from itertools import takewhile

from closefit.sources.cells import Cell, Record, as_text
from ..options import Options
from .finding import Layout

LIMITS = re.compile(r"(?:LO[DQR]|MDL|(?:detection|reporting) limits?)\W*", re.IGNORECASE)
_PROPERTY = re.compile(
    r"(?i)nominal|(upper |lower |[-+±] ?)?tol(\.|erance)?|[UL]SL|wavelength|mass|isotope|units?|DL"
)
"""The label of a row at the top that says something about each column."""
_NOTE = re.compile(r"[*©]|\S+( \w+)?(:| =) |(\S+ ){5}")
"""The start of a footnote, of a line such as "Source: the lab", or of a sentence."""
_WORD = re.compile(r"(?<![\w.,])[^\W\d]{2}")
_MOST_PROPERTY_ROWS = 9  # a longer run is rows of data
_LONGEST_FOOTER = 20  # how many lines of notes are searched for the empty line above them


def has_words(cells: list[Cell]) -> bool:
    """Whether a line has a word in it, which a mistyped row of numbers has not."""
    return any(_WORD.search(as_text(cell)) for cell in cells)


class Closing:
    """Takes notes and limits off the ends of a table during one pass, and lists their lines."""

    def __init__(self, layout: Layout, options: Options) -> None:
        self.layout = layout
        self.options = options
        self.numeric = layout.positions_with("n")
        self.captions = layout.caption_positions()
        self.notes: list[int] = []
        self.limits: list[int] = []

    def has_numbers(self, cells: list[Cell]) -> bool:
        """Whether a line has a number in any numeric column."""
        return "n" in self.layout.syntax.kinds(cells[j] for j in self.numeric if j < len(cells))

    def without_preamble(self, records: list[Record]) -> list[Record]:
        """The table's first records less limits of detection. Refuses other rows of properties."""
        if self.options.keep_totals:
            return records
        while len(records) > 1 and self._is_limit(records[0], others=records[1:]):
            self.limits.append(records[0].line)
            records = records[1:]

        top = list(takewhile(_is_property, records[:_MOST_PROPERTY_ROWS]))
        if top:
            label = top[0].cells[0]
            if all(record.cells[0] != label for record in records[len(top) :]):  # so no category
                reason = f'is labelled "{label}", and may be no sample'
                raise self.options.doubt(top[0].line, reason, top[-1].line)
        return records

    def without_footer(self, records: list[Record]) -> list[Record]:
        """The table's last records less the notes and limits of detection that close it."""
        end = len(records)
        while end > 1 and self._is_note(records, end - 1):
            self.notes.append(records[end - 1].line)
            end -= 1
        if not self.options.keep_totals:
            while end > 1 and self._is_limit(records[end - 1], others=records[: end - 1]):
                self.limits.append(records[end - 1].line)
                end -= 1
        return records[:end]

    def _is_limit(self, record: Record, others: list[Record]) -> bool:
        """Whether a row has a label such as LOD. A label that repeats is a category."""
        labels = (as_text(record.cells[j]) for j in self.captions if j < len(record.cells))
        label = next(filter(LIMITS.fullmatch, labels), None)
        return label is not None and not any(label in other.cells for other in others)

    def _is_note(self, records: list[Record], at: int) -> bool:
        cells = records[at].cells
        if self.has_numbers(cells) or not has_words(cells):
            return False
        if len(cells) < len(self.layout.names):
            return True
        # A spreadsheet pads a note to the table's width, so it looks like a label without values.
        filled = [as_text(cell) for cell in cells if cell != ""]
        if len(cells) == 1 or len(filled) != 1:
            return False
        return bool(_NOTE.match(filled[0])) or self._is_set_apart(records, at)

    def _is_set_apart(self, records: list[Record], at: int) -> bool:
        """Whether an empty line comes between the last numbers and the record at an index."""
        for i in range(at, max(at - _LONGEST_FOOTER, 0), -1):
            if self.has_numbers(records[i].cells):
                break
            if records[i].line > records[i - 1].line + 1:
                return True
        return False


def _is_property(record: Record) -> bool:
    return bool(_PROPERTY.fullmatch(as_text(record.cells[0])))
