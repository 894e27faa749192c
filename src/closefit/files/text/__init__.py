"""Reads delimited and space-aligned text of any size.

chunking   Bytes as UTF-8, in chunks of whole records
dialect    The separator, and a chunk's cells
fast       Parses plain chunks with Polars. `layout.parser` takes the others.
writer     Writes rows as text
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from io import BufferedReader
from itertools import chain, islice
from typing import TYPE_CHECKING

from closefit.errors import ClosefitError, option
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, stack
from closefit.sources.cells import Record
from ..layout import GridReader, LaidOutReader
from ..layout.finding import MOST_COLUMNS, find_layout
from ..layout.parser import RowParser
from ..options import Options
from ..reader import Reader, report_progress
from .chunking import Chunk, Decoder, chunks
from .dialect import NAMES, SAMPLE_LINES, find_separator, given_separator, records

if TYPE_CHECKING:
    from .fast import FastParser

Opener = Callable[[], AbstractContextManager[BufferedReader]]
_Attempt = tuple[Chunk, Block | None]  # a chunk, and its rows if the fast parser could read them

_SMALL_CHUNK = 2**15  # a chunk with an odd line is halved to this size, then parsed in Python
_LAYOUT_RECORDS = 2000  # the most records of a large file that are split to find its layout
_BYTES_PER_NUL = 50  # binary data has more zeros, though some loggers write one a line, or pad


def open_text(name: str, opener: Opener, options: Options, size: int | None) -> Reader:
    """A reader that holds a small file's cells, or one that streams a large file.

    `opener` opens the file for a pass. `size` is in bytes, or None for a pipe that is read once.
    """
    text = Text(name, opener, options, size)
    if text.heads[-1].last or options.transpose:
        grid = list(text.records())  # first, since any line may show the encoding
        return GridReader(name, text.format_phrase(), options, grid, text.separator)
    return TextReader(text, options)


class Text:
    """A stream of text, with the separator that its first lines show."""

    def __init__(self, name: str, opener: Opener, options: Options, size: int | None) -> None:
        self.name = name
        self.opener = opener
        self.options = options
        self.size = size
        self.encoding = options.encoding
        self.rest = self.chunks()  # the first pass, less the `heads` that have been read
        self.heads = [next(self.rest)]
        lines = self.heads[0].lines
        # A choice of lines may have cut the first chunk short.
        while options.lines and not self.heads[-1].last and lines < SAMPLE_LINES:
            self.heads.append(next(self.rest))
            lines += self.heads[-1].lines

        data = b"".join(chunk.data for chunk in self.heads)
        head = Chunk(data, self.heads[0].line, lines, last=False)
        _refuse_other_than_a_table(head)
        self.skip = max(options.skip + 1 - head.line, 0)  # counted from the start of `heads`
        if options.sep:
            self.separator = given_separator(options.sep)
        else:
            self.separator = find_separator(head, self.skip)

    def chunks(self) -> Generator[Chunk, None, None]:
        """A new pass over the lines that the options choose."""
        decoder = Decoder(self.encoding)
        with self.opener() as file:
            for chunk in chunks(file, decoder, live=self.size is None):
                self.encoding = self.encoding or decoder.encoding
                if self.size:
                    report_progress(self.name, file.tell() / self.size)
                runs = chunk.within(self.options.spans) if self.options.lines else [chunk]
                for run in runs:
                    yield run
                    if run.last:
                        return

    def records(self) -> Iterator[Record]:
        """The records of the first pass."""
        for chunk in chain(self.heads, self.rest):
            yield from records(chunk, self.separator)

    def format_phrase(self) -> str:
        separator = NAMES.get(self.separator, repr(self.separator))
        if self.encoding in (None, "utf-8"):
            return f"{separator}-separated text"
        return f"{separator}-separated {self.encoding} text"


def _refuse_other_than_a_table(head: Chunk) -> None:
    if head.data.count(b"\0") > max(len(head.data) // _BYTES_PER_NUL, head.lines):
        raise ClosefitError(
            "this is not a table in a known format. "
            f"If it is text, name its encoding: {option('encoding', 'utf-16le')}, say."
        )
    first_line = head.data[: head.data.index(b"\n")]
    if max(first_line.count(mark) for mark in b",;\t|") >= MOST_COLUMNS:
        raise ClosefitError(f"line 1 has more columns than the limit of {MOST_COLUMNS:,}.")


class TextReader(LaidOutReader):
    """Text that is parsed a chunk at a time, on every pass."""

    cost = 2000

    def __init__(self, text: Text, options: Options) -> None:
        self.text = text
        first = chain.from_iterable(records(chunk, text.separator) for chunk in text.heads)
        top = list(islice(first, text.skip, text.skip + _LAYOUT_RECORDS))
        layout = find_layout(top, options, text.separator)
        super().__init__(text.name, text.format_phrase(), options, layout)
        if text.size is not None:  # a pipe's first pass is its only one, and is left to `blocks`
            self.settle_empty_columns(text.records())
            text.rest.close()
            del text.heads

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        from .fast import FastParser

        parser = RowParser(self.layout, self.options, columns, labels)
        fast = FastParser(parser, self.text.separator)
        # Closed at once, or an error would keep the threads for as long as it lives.
        with closing(self._attempts(fast)) as attempts:
            for attempt in attempts:
                yield stack(list(self._finished(attempt, fast)))
                self.left_out = parser.left_out()

    def _attempts(self, fast: "FastParser") -> Generator[_Attempt, None, None]:
        attempt = partial(self._attempt, fast=fast)
        if self.text.size is None:
            yield from map(attempt, chain(self.text.heads, self.text.rest))
            return
        rest = self.text.chunks()
        # The first chunk goes alone, so that a look at the first rows reads no further.
        yield from map(attempt, islice(rest, 1))
        # Polars has its own threads, and two chunks at a time keep them busy.
        yield from in_parallel(attempt, rest, most=2)

    def _attempt(self, chunk: Chunk, fast: "FastParser") -> _Attempt:
        if chunk.last or chunk.line < self.layout.header.first_data:  # it has a footer or a header
            return chunk, None
        return chunk, fast.parse(chunk)

    def _finished(self, attempt: _Attempt, fast: "FastParser") -> Iterator[Block]:
        """A chunk's rows. If it is not plain it is tried in halves, since most lines still are."""
        chunk, block = attempt
        if block is not None:
            fast.parser.accept(block)
            yield block
            return
        halves = chunk.halves(_SMALL_CHUNK)
        for half in halves:
            yield from self._finished(self._attempt(half, fast), fast)
        if not halves:
            yield fast.parser.parse(records(chunk, self.text.separator), chunk.last)
