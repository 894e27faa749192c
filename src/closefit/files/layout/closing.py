"""Tells totals, statistics and closing notes from the rows of data."""

import re

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.types import Floats
from .cells import Cell, Record, as_text
from .finding import Layout

TOTAL = re.compile(
    r"(?:grand |sub-? ?)?(?:total[es]?|totaal|summe|gesamt|razem|итого|всего|合计|合計|总计)\W*",
    re.IGNORECASE,
)
LIMITS = re.compile(r"(?:LO[DQ]|MDL|(?:detection|reporting) limits?)\W*", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(?:sum|somme|suma|mean|average|avg|median|min|max|minimum|maximum|sd|std|st\w*\.? ?dev\w*|"
    rf"count|mittelwert|moyenne|promedio)\W*|{LIMITS.pattern}",
    re.IGNORECASE,
)
_NOTE = re.compile(r"[*©]|\S+( \w+)?(:| =) |(\S+ ){5}")


def has_words(cells: list[Cell]) -> bool:
    """Whether a line has a word in it, which a mistyped row of numbers has not."""
    return any(re.search(r"(?<![\w.,])[^\W\d]{2}", as_text(cell)) for cell in cells)


class Closing:
    """Keeps the sums of a pass, and the lines that it left out."""

    def __init__(self, layout: Layout, positions: list[int], keep_totals: bool) -> None:
        self.layout, self.positions, self.keep_totals = layout, positions, keep_totals
        self.numeric = [j for j, role in enumerate(layout.roles) if role == "n"]
        self.captions = sorted({0, *(j for j, role in enumerate(layout.roles) if role == "t")})
        self.totals: list[int] = []
        self.notes: list[int] = []
        self.limits: list[int] = []
        self.count, self.sums = 0, np.zeros(len(positions))
        self.at_last_total = self.sums.copy()

    def account(self) -> list[str]:
        kinds = ("totals", self.totals), ("notes", self.notes), ("limits", self.limits)
        return [f"{kind} on {_lines(lines)} left out" for kind, lines in kinds if lines]

    def tally(self, values: Floats) -> None:
        """Counts rows toward the sums that a totals row would show."""
        with np.errstate(all="ignore"):
            sums = values.sum(axis=0)
            self.sums += np.nansum(values, axis=0) if np.isnan(sums).any() else sums
        self.count += len(values)

    def has_numbers(self, cells: list[Cell]) -> bool:
        return "n" in self.layout.syntax.kinds(cells[j] for j in self.numeric if j < len(cells))

    def is_total(self, record: Record, untallied: list[list[float]]) -> bool:
        """Whether a row among the data is a total: labelled so, and on top or adding up."""
        label = None if self.keep_totals else self._caption(record.cells, TOTAL)
        if label is None:
            return False
        sums = self.sums + np.nansum(np.reshape(untallied, (-1, len(self.sums))), axis=0)
        shown = self._values(record)
        candidates = sums, sums - self.at_last_total
        agree = max(np.count_nonzero(np.abs(shown - c) <= 0.01 * np.abs(c)) for c in candidates)
        if (self.count or untallied) and 2 * agree < np.count_nonzero(shown == shown):
            raise ClosefitError(
                f'line {record.line} is labelled "{label}", but is not the sum of the rows above. '
                f"Delete it, or keep it as data with {option('keep_totals')}."
            )
        self.totals.append(record.line)
        self.at_last_total = sums
        return True

    def without_limits(self, records: list[Record]) -> list[Record]:
        """The records less the limits of detection that a laboratory puts above its samples."""
        while records and not self.count and not self.keep_totals:
            first, *others = records
            label = self._caption(first.cells, LIMITS)
            if not label or any(label in other.cells for other in others):  # then it is a category
                break
            self.limits.append(first.line)
            records = others
        return records

    def without_footer(self, records: list[Record]) -> list[Record]:
        """The records less the notes and the rows of means and the like that close a table."""
        end = len(records)
        while end > 1:
            line, cells = records[end - 1]
            if self._is_note(cells, set_apart=self._is_set_apart(records, end - 1)):
                self.notes.append(line)
            elif not self.keep_totals and self._is_statistic(records[end - 1], records[: end - 1]):
                self.totals.append(line)
            else:
                break
            end -= 1
        return records[:end]

    def adds_up(self, record: Record, row: Floats) -> bool:
        """Whether a last row, whatever its label, holds the sums above it by more than chance."""
        sums, shown = self.sums[row == row], row[row == row]
        if self.keep_totals or self.count < 4 or np.count_nonzero(sums) < 2:
            return False
        telling = self.count >= 8 or np.abs(shown).max() >= 100 or (shown != shown.round()).any()
        if not (telling and np.isfinite(shown).all() and np.allclose(shown, sums, 1e-4, 0)):
            return False
        self.totals.append(record.line)
        return True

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

    def _is_statistic(self, record: Record, above: list[Record]) -> bool:
        label = self._summary_label(record)
        # A word that other rows have too is a category, such as a rating of "average".
        if not label or (not TOTAL.fullmatch(label) and any(label in r.cells for r in above)):
            return False
        if label not in ("Max", "Min"):
            return True
        # These are people's names too.
        beyond, shown = np.greater if label == "Max" else np.less, self._values(record)
        rows = (self._values(row) for row in above if not self._summary_label(row))
        return not any(beyond(row, shown).any() for row in rows)

    def _summary_label(self, record: Record) -> str | None:
        return self._caption(record.cells, TOTAL) or self._caption(record.cells, _STATISTIC)

    def _values(self, record: Record) -> Floats:
        cells, number = record.cells, self.layout.number
        values = [number(cells, j) if j < len(cells) else None for j in self.positions]
        return np.array(values, float)

    def _caption(self, cells: list[Cell], pattern: re.Pattern[str]) -> str | None:
        """The record's label that has this form."""
        for j in self.captions:
            if j < len(cells) and isinstance(cell := cells[j], str) and pattern.fullmatch(cell):
                return cell
        return None


def _lines(numbers: list[int]) -> str:
    shown = ", ".join(map(str, sorted(numbers)[:5])) + (", …" if len(numbers) > 5 else "")
    return f"line {shown}" if len(numbers) == 1 else f"lines {shown}"
