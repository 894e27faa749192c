"""Grids of cells, from text or from a workbook, with a table somewhere in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from closefit.errors import ClosefitError
from closefit.sources import Block
from closefit.sources.cells import Record
from closefit.sources.roles import EMPTY, kind_of
from closefit.types import EPSILON
from ..options import Options
from ..reader import Reader
from .finding import Layout, find_layout, is_blank, is_comment
from .parser import RowParser

SAMPLE_CELLS = 15_000


def sample_of(records: Sequence[Record]) -> Sequence[Record]:
    """Enough of the first records to tell the layout from."""
    width = max((len(record.cells) for record in records[:1000]), default=1)
    return records[: max(SAMPLE_CELLS // max(width, 1), 12 if width > 1000 else 200)]


class LaidOutReader(Reader):
    may_have_codes = True

    def __init__(self, name: str, layout: Layout, options: Options, phrases: list[str]) -> None:
        self.name, self.layout, self.options, self.phrases = name, layout, options, phrases
        self.named = layout.header.line is not None
        whole = layout.long_integers
        self.epsilon = {name: 0.0 if j in whole else EPSILON for j, name in enumerate(layout.names)}
        self._take_roles(layout)

    def _take_roles(self, layout: Layout) -> None:
        """An empty column with a name is there for a model that needs it, after all others."""
        titles = layout.header.names or [""] * len(layout.names)
        empty = [
            n for n, t, r in zip(layout.names, titles, layout.roles, strict=True) if t and r == "_"
        ]
        self.layout, self.guessed = layout, layout.guessed | dict.fromkeys(empty, EMPTY)
        self.names, self.columns = (*layout.having("nt"), *empty), (*layout.having("n"), *empty)

    def notes(self) -> list[str]:
        guesses = [p for p in self.layout.account() if p != "header on line 1"]
        unusual = [p for p in self.phrases if not p.endswith("-separated text")]
        return [*unusual, *guesses, *self.left_out]

    def account(self) -> list[str]:
        return [*self.phrases, *self.options.account(), *self.layout.account(), *self.left_out]

    def settle_empty_columns(self, records: Iterator[Record]) -> None:
        """Looks further down for the named columns that the sample showed nothing of."""
        layout, roles = self.layout, list(self.layout.roles)
        empty = [j for j, role in enumerate(roles) if role == "_"]
        empty = [j for j in empty if not layout.header.names or layout.header.names[j]]
        while empty and (record := next(records, None)):
            if record.line >= layout.header.first_data and len(record.cells) >= len(roles):
                for j in list(empty):
                    cell = record.cells[j]
                    if cell != "" and cell != layout.names[j]:
                        kind = kind_of([cell], own := layout.syntax.kinds([cell]))
                        roles[j] = kind if kind != "_" else "t" if own == "t" else roles[j]
                        if kind != "_":
                            empty.remove(j)
        self._take_roles(replace(layout, roles="".join(roles)))


class GridReader(LaidOutReader):
    """A grid that is held in memory."""

    small = True

    def __init__(
        self,
        name: str,
        records: list[Record],
        options: Options,
        phrases: list[str],
        separator: str | None,
    ) -> None:
        records = (
            [record for record in records if options.has(record.line)] if options.lines else records
        )
        if options.transpose:
            records, options = _transposed(records, options), replace(options, skip=0, lines=())
        self.records, layout = records, find_layout(sample_of(records), options, separator)
        super().__init__(name, layout, options, phrases)
        self.settle_empty_columns(iter(records))

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        parser = RowParser(self.layout, self.options, columns, labels, whole=True)
        block = parser.parse(self.records, last=True)
        self.left_out = parser.closing.account()
        yield block


def _transposed(records: list[Record], options: Options) -> list[Record]:
    """The grid turned over, without its titles and notes."""
    records = [
        r
        for r in records
        if r.line > options.skip and not (is_blank(r.cells) or is_comment(r.cells))
    ]
    wide = [i for i, r in enumerate(records) if sum(cell != "" for cell in r.cells[:500]) > 1]
    if not wide:
        return []
    records = records[wide[0] : wide[-1] + 1]
    width = Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]
    if len(records[0].cells) == width - 1:  # R leaves out the name of its row labels
        records[0] = Record(records[0].line, ["", *records[0].cells])
    for line, cells in records:
        if len(cells) < width or any(cell != "" for cell in cells[width:]):
            raise ClosefitError(
                f"line {line} has {len(cells)} cells, but others have {width}. "
                f"Correct it, or pass over it with {options.without(line, line)}."
            )
    turned = zip_longest(*(record.cells for record in records), fillvalue="")
    return [Record(number, list(cells)) for number, cells in enumerate(turned, 1)]
