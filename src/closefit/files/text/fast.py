"""Polars parses the chunks in which every line is a plain row. `RowParser` takes the others."""

from dataclasses import replace

import numpy as np
import polars as pl

from closefit.runtime.forks import require_polars
from closefit.sources import Block
from closefit.sources.cells import GAPS, GROUPING
from closefit.sources.frames import FrameSource
from ..layout.closing import LIMITS
from ..layout.parser import RowParser
from ..layout.summaries import SUBTOTAL, SUMMARY
from .chunking import Chunk, count
from .dialect import ALIGNED, SPACES

_NO_SAMPLE = rf"(?i)^\s*(?:#\D|%|//|(?:{SUMMARY}|{SUBTOTAL}|{LIMITS.pattern})\s*$)"
_SPELLINGS = (str, str.upper, str.title)


class FastParser:
    """Gives exactly what `RowParser` would, or nothing."""

    def __init__(self, parser: RowParser, separator: str) -> None:
        require_polars()
        self.parser, self.separator, self.syntax = parser, separator, parser.layout.syntax
        self.gaps = sorted(
            {f(gap) for gap in GAPS for f in _SPELLINGS} | {*self.syntax.marks, "NaN"}
        )
        self.types = {
            str(j): pl.Int64 if j in parser.layout.long_integers else pl.Float64
            for j in parser.positions
        }
        self.untidy = bool({*parser.positions} & {*parser.label_positions})
        """Whether numbers are read as text first, as they are once that has been needed."""

    def parse(self, chunk: Chunk) -> Block | None:
        """The chunk's rows, unless any line needs judgement. Chunks may come in any order."""
        if self.separator == ALIGNED or b"\0" in chunk.data:
            return None
        data = _single_spaced(chunk.data) if self.separator == SPACES else chunk.data
        # Polars would take a point for a decimal mark even beside decimal commas.
        direct = not self.untidy and not (self.syntax.decimal == "," and b"." in data)
        try:
            frame, numbers = self._read(data, direct)
        except pl.exceptions.PolarsError:
            self.untidy, retry = True, direct
            return self.parse(chunk) if retry else None
        if not self._is_plain(frame, numbers, data, chunk.lines):
            return None
        parser = self.parser
        block = FrameSource(numbers, guess=False).gather()
        values = self.syntax.with_gaps(block.values)
        labels = tuple(frame[:, j].fill_null("").str.strip_chars() for j in parser.label_positions)
        return replace(block, values=values, columns=parser.columns, labels=labels)

    def _read(self, data: bytes, direct: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """All cells, and the wanted numbers. Types are given, so nothing is inferred."""
        width = max(len(self.parser.layout.names), self._first_width(data))
        types = self.types if direct else {}
        packed = data.startswith((b"x", b"("))  # which Polars may take for a compressed stream
        frame = pl.read_csv(
            b"\n" + data if packed else data,
            skip_lines=int(packed),
            has_header=False,
            separator=self.separator,
            schema={str(j): types.get(str(j), pl.String) for j in range(width)},
            decimal_comma=self.syntax.decimal == "," and direct,
        )
        if direct:
            return frame, frame.select(list(self.types))
        return frame, frame.select(self._tidied(name).cast(self.types[name]) for name in self.types)

    def _first_width(self, data: bytes) -> int:
        """The cells of the first line, which may end in separators."""
        line = data[: data.index(b"\n")]
        return 0 if b'"' in line else line.count(self.separator.encode()) + 1

    def _tidied(self, name: str) -> pl.Expr:
        """A column's cells in the form that converts, and "?" for those that need a look."""
        syntax, cell = self.syntax, pl.col(name).str.strip_chars()
        if unit := self.parser.layout.units.get(int(name)):
            cell = cell.str.replace(rf"(\d)\s*{pl.escape_regex(unit)}$", "${1}")
        grouped = cell.str.contains(f"^(?:{syntax.grouped.pattern})$")
        if int(name) in self.parser.layout.fractional:
            grouped &= cell.str.contains(syntax.decimal, literal=True)
        return (
            pl.when(cell.is_null() | cell.is_in(self.gaps))
            .then(None)
            .when(grouped)
            .then(cell.str.replace_all(f"[{syntax.other_mark}{GROUPING}]", ""))
            .when(cell.str.contains(syntax.other_mark, literal=True))
            .then(pl.lit("?"))
            .otherwise(cell)
            .str.replace(",", ".", literal=True)
        )

    def _is_plain(
        self, frame: pl.DataFrame, numbers: pl.DataFrame, data: bytes, lines: int
    ) -> bool:
        """Whether each line gave one full row, and none is a comment or a total."""
        parser, width = self.parser, len(self.parser.layout.names)
        if frame.height != lines:
            return False
        if frame[:, width - 1].has_nulls():  # Polars fills short and empty lines with nulls
            texts = frame.select(pl.col(pl.String).str.count_matches(self.separator, literal=True))
            quoted = sum(texts.sum().row(0)) if texts.width else 0
            if count(data, self.separator) - quoted != lines * (frame.width - 1):
                return False
        unexpected = [
            pl.nth(j).str.strip_chars().is_in(self.gaps).not_()
            for j in [*parser.empty, *range(width, frame.width)]
        ]
        categories = list(parser.summaries.kept - parser.summaries.dropped)
        for j in parser.summaries.captions:
            if frame.dtypes[j] == pl.String:
                unexpected.append(pl.nth(j).str.contains(_NO_SAMPLE) & ~pl.nth(j).is_in(categories))
        if unexpected and frame.select(pl.any_horizontal(unexpected).any()).item():
            return False
        if not all(column.has_nulls() for column in numbers):
            return True
        return not numbers.select(pl.all_horizontal(pl.all().is_null()).any()).item()


def _single_spaced(data: bytes) -> bytes:
    """The lines with one space between cells and none at either end."""
    text = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
    space = text == ord(" ")
    keep = ~space
    keep[:-1] |= ~space[1:] & (text[1:] != ord("\n"))  # the last space before a cell
    return bytes(text[keep]).replace(b"\n ", b"\n").removeprefix(b" ")
