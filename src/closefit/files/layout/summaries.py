"""Tells totals, means and the like from rows of data, by their label and by the arithmetic.

A row is left out only when both agree. Where one points to a summary and the other does not rule
it out, the file is refused.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import numpy as np

from closefit.sources.cells import Cell, Record, as_text
from closefit.types import Floats, Mask
from ..options import Options
from .finding import Layout
from .tally import Tally

_TOTAL = r"(?:grand |sub-? ?)?(?:total[es]?|totaal|summe|gesamt|razem|итого|всего|合计|合計|总计)"
_WORDS = {
    "total": rf"{_TOTAL}|sum|somme|suma",
    "mean": r"mean|average|avg|mittelwert|moyenne|promedio|x̄",
    "sd": r"[12]? ?(?:s\.?d|σ)|std|st\w*\.? ?dev\w*|stabw|stdev\.[ps]",
    "s": r"s",
    "quartile": r"(?:25|50|75) ?%|q[13]",
    "median": r"median",
    "all": r"all(?: \w+)?|overall",
    "min": r"min|minimum",
    "max": r"max|maximum",
    "count": r"n|count",
    "range": r"range",
    "variance": r"var|variance",
    "se": r"se|sem|st\w*\.? ?err\w*",
    "cv": r"%? ?(?:cv|rsd)",
}
"""The labels of each kind of summary. The kinds are the keys of `Tally.statistics`."""
_UNMISTAKABLE = "total", "mean", "sd", "median"  # the other kinds' labels are ordinary names too
_ANY_WORD = "|".join(f"(?P<{kind}>{words})" for kind, words in _WORDS.items())

SUMMARY = re.compile(rf"(?:{_ANY_WORD})\W*", re.IGNORECASE)
"""A label that is the name of a summary. The group that matches is its kind."""
SUBTOTAL = re.compile(rf"(?:.{{0,30}}\W)?(?:{_TOTAL}|mean|average)(?:\W.{{0,30}})?", re.IGNORECASE)
"""A label with such a name in it, as in North (Total), but also in total nitrogen."""
_LONGEST_SYMBOL = 2  # a label such as N, S or SE below a summary may as well be a sample's name
_CATEGORY_SHARE = 0.4  # a label in more of the rows is a category, as Total beside Dissolved is
_GROUPS_KEPT = 200  # how many subtotals back a total may start

# Whether a row agrees with a statistic.
_ROUNDING = 0.51  # half a unit in the last place shown, and a little for binary rounding
_RELATIVE_SLACK = 2e-3  # a summary is often computed before the rows are rounded for display
_ADDITIVE_ONE_IN = 3  # a total adds up in at least one of so many columns, since rates do not

# Whether a row could be the statistic of slightly other rows, in standard deviations.
_NEAR_MEAN = 0.3
_NEAR_SD = 0.1

# Whether a row without a summary's label holds the sums of the rows above it.
_SUM_TOLERANCE = 1e-4
_CHANCE_DIGITS = 3.5  # small whole numbers add up by chance, but more digits in all do not
_WEIGHT_OF_DECIMALS = 100  # a value with decimals counts as matching in two more digits

_NUMBER_FORM = re.compile(r"(?:[.,](\d+))?(?:[eE]([-+]?\d+))?(%?)$")  # decimals, exponent, percent
_SERIAL_PART = re.compile(r"\d+|\b[A-Za-z]\b")


class _Label(NamedTuple):
    kind: str
    text: str


class Summaries:
    """Finds the summaries among the rows of one pass, judging by the columns at `positions`."""

    def __init__(self, layout: Layout, options: Options, positions: list[int]) -> None:
        self.layout = layout
        self.options = options
        self.positions = positions
        self.captions = layout.caption_positions()
        self.pending: list[Record] = []  # the rows of data yet to be tallied, added by the parser
        self.lines: list[int] = []  # the lines that were left out
        self._whole = Tally.of(np.empty((0, len(positions))))
        self._group = self._whole  # the latest run of rows without a summary among them
        self._group_starts = [self._whole.sums]  # the sums of all rows before each group
        self._after_summary = False
        self._summary_labels: set[str] = set()
        self._data_labels: set[str] = set()

    @property
    def categories(self) -> set[str]:
        """The labels such as Total that have proved to be those of rows of data."""
        return self._data_labels - self._summary_labels

    def tally(self, values: Floats) -> None:
        """Counts the next rows of data, which are the pending ones if there are any."""
        if not len(values):
            return
        with np.errstate(all="ignore"):
            more = Tally.of(values)
            if self._after_summary:
                self._group = more
            else:
                self._group = self._group.plus(more)
            self._whole = self._whole.plus(more)
        self.pending = []
        self._after_summary = False

    def without(self, records: list[Record], last: bool) -> Iterator[Record]:
        """The records less the summaries. The caller puts each row in `pending` as it comes."""
        if self.options.keep_totals:
            yield from records
            return
        labels = list(map(self._label_of, records))
        uses = Counter(label.text for label in labels if label)
        self._note_categories(labels, uses)
        categories = self.categories
        for i, (record, label) in enumerate(zip(records, labels, strict=True)):
            if label and label.text not in categories:
                later = range(i, len(records)) if last else ()
                below = (records[k] for k in later if not labels[k])
                if self._judge(record, label, repeated=uses[label.text] > 1, below=below):
                    continue
            yield record

    def _label_of(self, record: Record) -> _Label | None:
        """The first cell that names a summary, in a record that has numbers."""
        cells = record.cells
        for j in self.captions:
            if j >= len(cells):
                break
            cell = cells[j]
            if not isinstance(cell, str):
                continue
            found = SUMMARY.fullmatch(cell)
            if found and self._has_numbers(record):
                return _Label(str(found.lastgroup), cell)
            if SUBTOTAL.fullmatch(cell) and self._has_numbers(record):
                return _Label("all", cell)
        return None

    def _note_categories(self, labels: list[_Label | None], uses: Counter[str]) -> None:
        """A label in three rows running, or in a large share of all, belongs to rows of data."""
        for first, second, third in zip(labels, labels[1:], labels[2:], strict=False):
            if first and first == second == third:
                self._data_labels.add(first.text)
        for text, count in uses.items():
            if count > max(1, _CATEGORY_SHARE * len(labels)):
                self._data_labels.add(text)

    def _judge(
        self, record: Record, label: _Label, *, repeated: bool, below: Iterable[Record]
    ) -> bool:
        """Whether a row sums up those above it or, at the top, those `below`. Raises in doubt."""
        self.tally(self._values(self.pending))
        at_top = not self._whole.rows
        with np.errstate(all="ignore"):
            tallies = [self._group, self._whole]
            if at_top:
                tallies = [Tally.of(self._values(list(below)))]
            tallies = [tally for tally in tallies if tally.rows]
            agrees = any(self._agrees(record, label.kind, tally) for tally in tallies)
            is_near = any(self._is_near(record, label.kind, tally) for tally in tallies)
        if agrees and label.text not in self._data_labels:
            self.lines.append(record.line)
            self._summary_labels.add(label.text)
            self._group_starts = [*self._group_starts, self._whole.sums][-_GROUPS_KEPT:]
            self._after_summary = True
            return True

        suggestive = label.kind in _UNMISTAKABLE and (is_near or (at_top and label.kind == "total"))
        is_word = len(label.text) > _LONGEST_SYMBOL and bool(SUMMARY.fullmatch(label.text))
        among_summaries = self._after_summary and is_word
        looks_like_one = not repeated and (suggestive or among_summaries)
        if agrees or looks_like_one or label.text in self._summary_labels:
            reason = f'is labelled "{label.text}", but the arithmetic leaves it in doubt'
            raise self.options.doubt(record.line, reason)
        if repeated:
            self._data_labels.add(label.text)
        return False

    def _agrees(self, record: Record, kind: str, tally: Tally) -> bool:
        """Whether a row holds a statistic to its last digit, in enough of the columns."""
        (shown,) = self._values([record])
        texts = [as_text(cell) for cell in self._padded(record)]
        last_places = 10.0 ** np.array([_exponent_of_last_digit(texts[j]) for j in self.positions])
        slack = _ROUNDING * last_places + _RELATIVE_SLACK * np.abs(shown)
        informative: Mask = ~np.isnan(shown) & ((shown != 0) | (tally.sums != 0))
        columns = int(informative.sum())

        def matches(candidates: list[Floats]) -> Mask:
            close: Mask = np.abs(shown - candidates) <= slack
            return informative & close

        if kind in ("total", "all"):
            spans = [tally.sums, *(self._whole.sums - start for start in self._group_starts)]
            added = int(matches(spans).sum(axis=1).max())
            # Under a vaguer label than Total, one column of several may match by chance.
            is_no_chance = kind == "total" or added > 1 or columns < _ADDITIVE_ONE_IN
            if added and added * _ADDITIVE_ONE_IN >= columns and is_no_chance:
                return tally.rows > 1 or added == columns
        if kind == "quartile" and not self._after_summary:  # alone, Q1 is a quarter of the year
            return False
        agreeing = int(matches(tally.statistics()[kind]).any(axis=0).sum())
        if tally.rows <= 1 or not agreeing:
            return False
        if kind in _UNMISTAKABLE:
            return agreeing > columns / 2
        return agreeing == columns

    def _is_near(self, record: Record, kind: str, tally: Tally) -> bool:
        """Whether a row could be the statistic of slightly other rows, as after an edit."""
        (shown,) = self._values([record])
        statistics = tally.statistics()
        sd = statistics["sd"][0]
        if kind == "sd":
            near = np.abs(shown - sd) < _NEAR_SD * sd
        else:
            near = np.abs(shown - statistics["mean"][0]) < _NEAR_MEAN * sd
        if kind == "total":
            near |= np.abs(shown) > np.fmax(np.abs(tally.low), np.abs(tally.high))
        return bool(near.sum() > np.count_nonzero(~np.isnan(shown)) / 2)

    def refuse_unlabelled(self, records: list[Record], values: Floats) -> None:
        """Refuses a row that holds the sums of the rows above it, whatever its label."""
        if self.options.keep_totals or len(values) < 2:
            return
        with np.errstate(all="ignore"):
            filled = np.nan_to_num(values)
            sums = self._sums_above(filled)
            equal = (np.abs(values - sums) <= _SUM_TOLERANCE * np.abs(sums)) & (sums != 0)
        adds_up = equal.sum(axis=1) >= max(2, values.shape[1] / _ADDITIVE_ONE_IN)
        # In a doubling series the row before adds up too.
        for i in np.flatnonzero(adds_up[1:] & ~adds_up[:-1]) + 1:
            if i + self._whole.rows <= 2 or _digits_in(values[i, equal[i]]) <= _CHANCE_DIGITS:
                continue
            repeats_previous = (filled[i] == filled[i - 1]).all()
            if not repeats_previous and not self._are_of_one_series(records[i], records[i - 1]):
                reason = "holds the sums of the rows above, but not the label"
                raise self.options.doubt(records[i].line, reason)

    def _sums_above(self, values: Floats) -> Floats:
        """For each of the latest rows, the sums of all rows before it."""
        sums = np.cumsum(values, axis=0) - values
        if values.shape[1] == len(self.positions):  # then the tally has earlier pieces' sums
            tallied = values[: len(values) - len(self.pending)]
            sums += self._whole.sums - tallied.sum(axis=0)
        return sums

    def _are_of_one_series(self, first: Record, second: Record) -> bool:
        """Whether two rows' labels differ only in a number or a letter, as S7 and S8 do."""
        if "t" not in self.layout.roles:
            return False
        one, other = (
            "\t".join(as_text(record.cells[j]) for j in self.captions) for record in (first, second)
        )
        return bool(one.strip()) and _SERIAL_PART.sub("#", one) == _SERIAL_PART.sub("#", other)

    def _has_numbers(self, record: Record) -> bool:
        return not np.isnan(self._values([record])).all()

    def _values(self, records: list[Record]) -> Floats:
        """The records' numbers, with NaN for text and for missing values."""
        number = self.layout.number
        rows = [[number(cells, j) for j in self.positions] for cells in map(self._padded, records)]
        values = np.array(rows, float).reshape(len(rows), len(self.positions))
        return cast(Floats, self.layout.syntax.with_gaps(values))

    def _padded(self, record: Record) -> list[Cell]:
        return record.cells + [""] * (len(self.layout.names) - len(record.cells))


def _exponent_of_last_digit(number: str) -> int:
    """The power of ten of a number's last digit as it is written: -2 for 2.50."""
    decimals, exponent, percent = _NUMBER_FORM.findall(number)[0]
    power = int(exponent or 0) - len(decimals)
    if percent:
        power -= 2
    return power


def _digits_in(values: Floats) -> float:
    """Roughly how many digits some values have in all."""
    sizes = np.abs(values)
    return float(np.log10(sizes * np.where(sizes % 1, _WEIGHT_OF_DECIMALS, 1)).sum())
