"""Tells totals, means and the like from rows of data: by their label and by the arithmetic.

A row is left out only when both agree. Where one points to a summary and the other does not rule
it out, the file is refused.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from closefit.sources.cells import Record, as_text
from closefit.types import Array, Floats
from ..options import Options
from .finding import Layout

TOTAL = r"(?:grand |sub-? ?)?(?:total[es]?|totaal|summe|gesamt|razem|итого|всего|合计|合計|总计)"
_WORDS = {
    "total": rf"{TOTAL}|sum|somme|suma",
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
_TELLING = "total", "mean", "sd", "median"
"""The others are ordinary labels too, so without the arithmetic they point to nothing."""
SUMMARY = "(?:{})\\W*".format("|".join(f"(?P<{kind}>{words})" for kind, words in _WORDS.items()))
SUBTOTAL = rf"(?:.{{0,30}}\W)?(?:{TOTAL}|mean|average)(?:\W.{{0,30}})?"
"""Such as North (Total), or else total nitrogen."""
_SUMMARY, _SUBTOTAL = (re.compile(words, re.IGNORECASE) for words in (SUMMARY, SUBTOTAL))
_KEPT_VALUES = 2**18


class Tally(NamedTuple):
    """The sums of some rows, and the rows themselves while they are few."""

    rows: int
    counts: Floats
    sums: Floats
    squares: Floats
    low: Floats
    high: Floats
    parts: tuple[Floats, ...]

    @classmethod
    def of(cls, values: Floats) -> "Tally":
        low = np.fmin.reduce(values, initial=np.inf)
        high = np.fmax.reduce(values, initial=-np.inf)
        count, plain = np.full(values.shape[1], float(len(values))), values
        if np.isnan(sums := values.sum(axis=0)).any():
            count, plain = count - np.isnan(values).sum(axis=0), np.nan_to_num(values)
            sums = plain.sum(axis=0)
        return cls(
            len(values), count, sums, np.einsum("ij,ij->j", plain, plain), low, high, (values,)
        )

    def plus(self, other: "Tally") -> "Tally":
        rows = self.rows + other.rows
        parts = self.parts + other.parts if rows * len(self.sums) <= _KEPT_VALUES else ()
        ends = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        sums = self.counts + other.counts, self.sums + other.sums, self.squares + other.squares
        return Tally(rows, *sums, *ends, parts)

    def statistics(self) -> dict[str, list[Floats]]:
        """What a row of each kind may hold."""
        n, mean = self.counts, self.sums / self.counts
        squares, quartiles = self.squares - n * mean**2, np.tile(mean, (3, 1))
        if self.parts:
            values = np.vstack(self.parts)
            squares = np.nansum(np.square(values - mean), axis=0)
            quartiles[:, n > 0] = np.nanpercentile(values[:, n > 0], [25, 50, 75], axis=0)
        sd = np.sqrt(squares / (n - 1))
        return {
            "total": [self.sums, mean],
            "all": [self.sums, mean],
            "mean": [mean],
            "sd": [sd, 2 * sd, np.sqrt(squares / n)],
            "s": [sd],
            "median": [quartiles[1]],
            "quartile": list(quartiles),
            "min": [self.low],
            "max": [self.high],
            "count": [n],
            "range": [self.high - self.low],
            "variance": [sd**2, squares / n],
            "se": [sd / np.sqrt(n)],
            "cv": [sd / mean, 100 * sd / mean],
        }


class Summaries:
    """Judges the rows of one pass, in the columns at these positions."""

    def __init__(self, layout: Layout, positions: list[int], options: Options) -> None:
        self.layout, self.positions, self.options = layout, positions, options
        self.captions = sorted({0, *(j for j, role in enumerate(layout.roles) if role == "t")})
        self.whole = self.group = Tally.of(np.empty((0, len(positions))))
        self.starts = [self.whole.sums]
        """The sums before each group, since a total may span several."""
        self.pending: list[Record] = []
        """The rows of data that have not been tallied."""
        self.lines: list[int] = []
        self.dropped: set[str] = set()
        self.kept: set[str] = set()
        self.closed = False
        """Whether the last row was a summary."""

    def tally(self, values: Floats) -> None:
        """Counts rows of data, which are those that were pending if any were."""
        if len(values):
            with np.errstate(all="ignore"):
                more = Tally.of(values)
                self.group = more if self.closed else self.group.plus(more)
                self.whole, self.pending, self.closed = self.whole.plus(more), [], False

    def without(self, records: list[Record], last: bool) -> Iterator[Record]:
        """The records that are no summaries. Those that prove to be rows go into `pending`."""
        labels = [] if self.options.keep_totals else list(map(self._label, records))
        uses = Counter(label[1] for label in labels if label)
        # A word in row after row, or in every other one, is a category: Total and Dissolved.
        self.kept |= {
            a[1]
            for a, b, c in zip(labels, labels[1:], labels[2:], strict=False)
            if a and a == b == c
        }
        self.kept |= {text for text, n in uses.items() if 1 < n > 0.4 * len(records)}
        categories = self.kept - self.dropped
        for i, record in enumerate(records):
            if uses and (label := labels[i]) and label[1] not in categories:
                below = (
                    r for r, own in zip(records[i:], labels[i:], strict=True) if last and not own
                )
                if self._is_summary(record, *label, uses[label[1]] > 1, below):
                    continue
            yield record

    def _label(self, record: Record) -> tuple[str, str] | None:
        """The kind of summary that a record's label names, and the label."""
        for j in self.captions:
            if j < len(record.cells) and isinstance(cell := record.cells[j], str):
                if (found := _SUMMARY.fullmatch(cell)) and self._has_numbers(record):
                    return str(found.lastgroup), cell
                if len(cell) > 2 and _SUBTOTAL.fullmatch(cell) and self._has_numbers(record):
                    return "all", cell
        return None

    def _is_summary(
        self, record: Record, kind: str, label: str, repeated: bool, below: Iterator[Record]
    ) -> bool:
        self.tally(self._values(self.pending))
        with np.errstate(all="ignore"):
            on_top = not self.whole.rows
            sets = [Tally.of(self._values(list(below)))] if on_top else [self.group, self.whole]
            agrees = any(self._agrees(record, kind, rows) for rows in sets if rows.rows)
            near = any(self._is_near(record, kind, rows) for rows in sets if rows.rows)
        if agrees and label not in self.kept:
            self.lines.append(record.line)
            self.dropped.add(label)
            self.starts = [*self.starts[-200:], self.whole.sums]
            self.closed = True
            return True
        pointing = kind in _TELLING and (near or (on_top and kind == "total"))
        in_footer = self.closed and bool(_SUMMARY.fullmatch(label)) and len(label) > 2
        if agrees or label in self.dropped or (not repeated and (pointing or in_footer)):
            reason = f'is labelled "{label}", but the arithmetic leaves it in doubt'
            raise self.options.doubt(record.line, reason)
        self.kept |= {label} if repeated else set()
        return False

    def _agrees(self, record: Record, kind: str, rows: Tally) -> bool:
        """Whether the row holds the statistic to its last digit, in the columns where it can."""
        shown, statistics = self._values([record])[0], rows.statistics()[kind]
        slack = 0.51 * self._last_places(record) + 2e-3 * np.abs(shown)
        telling = ~np.isnan(shown) & ((shown != 0) | (rows.sums != 0))
        if kind in ("total", "all"):  # where rates and percentages do not add up
            spans = [rows.sums, *(self.whole.sums - start for start in self.starts[-200:])]
            added = (telling & (np.abs(shown - spans) <= slack)).sum(axis=1).max()
            if 3 * added >= telling.sum() > 0 and (
                kind == "total" or added > 1 or telling.sum() < 3
            ):
                return rows.rows > 1 or added == telling.sum()
        if kind == "quartile" and not self.closed:  # by itself, Q1 is a quarter of the year
            return False
        agreeing = (telling & (np.abs(shown - statistics) <= slack).any(axis=0)).sum()
        least = telling.sum() / 2 if kind in _TELLING else telling.sum() - 1
        return bool(rows.rows > 1 and agreeing > max(least, 0))

    def _is_near(self, record: Record, kind: str, rows: Tally) -> bool:
        """Whether the row could be that statistic of slightly other rows, as after an edit."""
        shown, statistics = self._values([record])[0], rows.statistics()
        (mean,), sd = statistics["mean"], statistics["sd"][0]
        near = np.abs(shown - sd) < 0.1 * sd if kind == "sd" else np.abs(shown - mean) < 0.3 * sd
        if kind == "total":
            near |= np.abs(shown) > np.fmax(np.abs(rows.low), np.abs(rows.high))
        return bool(2 * near.sum() > np.count_nonzero(~np.isnan(shown)))

    def refuse_unlabelled(self, records: list[Record], values: Floats) -> None:
        """Refuses a row that holds the sums above it by more than chance, whatever its label."""
        if self.options.keep_totals or len(values) < 2:
            return
        with np.errstate(all="ignore"):
            own = np.nan_to_num(values)
            sums = np.cumsum(own, axis=0) - own
            if values.shape[1] == len(self.positions):  # rows of earlier chunks count too
                sums += self.whole.sums - own[: len(own) - len(self.pending)].sum(axis=0)
            equal = (np.abs(values - sums) <= 1e-4 * np.abs(sums)) & (sums != 0)
        adds_up = equal.sum(axis=1) >= max(2, values.shape[1] / 3)
        # In a doubling series the row before adds up too.
        for i in np.flatnonzero(adds_up[1:] & ~adds_up[:-1]) + 1:
            row = np.abs(values[i, equal[i]])
            digits = np.log10(row * np.where(row % 1, 100, 1)).sum()
            ordinary = (own[i] == own[i - 1]).all() or self._are_alike(records[i], records[i - 1])
            if digits > 3.5 and i + self.whole.rows > 2 and not ordinary:
                reason = "holds the sums of the rows above, but not the label"
                raise self.options.doubt(records[i].line, reason)

    def _are_alike(self, a: Record, b: Record) -> bool:
        """Whether two labels are of one series, as S7 and S8 are."""
        texts = ["\t".join(as_text(r.cells[j]) for j in self.captions) for r in (a, b)]
        forms = {re.sub(r"\d+|\b[A-Za-z]\b", "#", text) for text in texts}
        return "t" in self.layout.roles and len(forms) == 1 and bool(texts[0].strip())

    def _has_numbers(self, record: Record) -> bool:
        return not np.isnan(self._values([record])).all()

    def _values(self, records: list[Record]) -> Array:
        number, positions = self.layout.number, self.positions
        rows = [[number(c, j) if j < len(c) else None for j in positions] for _, c in records]
        return self.layout.syntax.with_gaps(
            np.array(rows, float).reshape(len(rows), len(positions))
        )

    def _last_places(self, record: Record) -> Array:
        cells = (as_text(record.cells[j]) if j < len(record.cells) else "" for j in self.positions)
        forms = (re.findall(r"(?:[.,](\d+))?(?:[eE]([-+]?\d+))?(%?)$", cell)[0] for cell in cells)
        return 10.0 ** np.array([int(e or 0) - len(d) - 2 * len(p) for d, e, p in forms])
