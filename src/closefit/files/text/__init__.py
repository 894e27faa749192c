"""Delimited and space-aligned text of any size."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from io import BufferedReader
from itertools import chain, islice

from closefit.errors import ClosefitError, option
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, stack
from ..layout import GridReader, LaidOutReader, sample_of
from ..layout.cells import Record
from ..layout.finding import find_layout
from ..layout.parser import RowParser
from ..options import MOST_COLUMNS, Options
from ..reader import Reader, progress
from .chunking import Chunk, Decoder, chunks
from .dialect import NAMES, find_separator, given_separator, records

Opener = Callable[[], AbstractContextManager[BufferedReader]]

_SMALL_CHUNK = 2**15


class Text:
    """A stream of text, with what its first chunk shows."""

    def __init__(self, name: str, opener: Opener, options: Options, size: int | None) -> None:
        self.name, self.opener, self.size = name, opener, size
        self.encoding = options.encoding
        self.rest = self.chunks()
        self.head = head = next(self.rest)
        if head.data.count(b"\0") > max(len(head.data) // 50, head.lines):
            raise ClosefitError(
                "this is not a table in a known format. "
                f"If it is text, name its encoding: {option('encoding', 'utf-16le')}, say."
            )
        first_line = head.data[: head.data.index(b"\n")]
        if max(first_line.count(mark.encode()) for mark in ",;\t|") >= MOST_COLUMNS:
            raise ClosefitError(f"line 1 has more columns than the limit of {MOST_COLUMNS:,}.")
        self.separator = (
            given_separator(options.sep) if options.sep else find_separator(head, options.skip)
        )

    def chunks(self) -> Generator[Chunk, None, None]:
        """One pass. A stream of unknown size is live."""
        decoder = Decoder(self.encoding)
        with self.opener() as file:
            for chunk in chunks(file, decoder, live=self.size is None):
                self.encoding = self.encoding or decoder.encoding
                if self.size:
                    progress.get()(self.name, file.tell() / self.size)
                yield chunk

    def records(self) -> Iterator[Record]:
        for chunk in chain([self.head], self.rest):
            yield from records(chunk, self.separator)

    def account(self) -> str:
        encoding = "" if self.encoding in (None, "utf-8") else f"{self.encoding} "
        return f"{NAMES.get(self.separator, repr(self.separator))}-separated {encoding}text"


def open_text(name: str, opener: Opener, options: Options, size: int | None) -> Reader:
    """A reader that holds a small file's cells, or one that streams a large file."""
    text = Text(name, opener, options, size)
    if text.head.last or options.transpose:
        return GridReader(name, list(text.records()), options, [text.account()], text.separator)
    return TextReader(text, options)


class TextReader(LaidOutReader):
    """Text that is parsed a chunk at a time, on every pass."""

    cost = 2000

    def __init__(self, text: Text, options: Options) -> None:
        self.text = text
        head = list(islice(records(text.head, text.separator), options.skip, options.skip + 2000))
        layout = find_layout(sample_of(head), options, text.separator)
        super().__init__(text.name, layout, options, [text.account()])
        if text.size is not None:
            self.settle_empty_columns(text.records())
            text.rest.close()
            del text.head

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        text, parser = self.text, RowParser(self.layout, self.options, columns, labels)
        from .fast import FastParser

        fast = FastParser(parser, text.separator)

        def attempt(chunk: Chunk) -> tuple[Chunk, Block | None]:
            plain = not chunk.last and chunk.line >= self.layout.header.first_data
            return chunk, fast.parse(chunk) if plain else None

        def settle(chunk: Chunk, block: Block | None) -> Iterator[Block]:
            if block is not None:
                parser.check_no_prose_above()
                parser.closing.tally(block.values)
                yield block
            elif not chunk.last and (halves := chunk.halves(_SMALL_CHUNK)):
                for half in halves:  # most lines are plain even where some are not
                    yield from settle(*attempt(half))
            else:
                yield parser.parse(records(chunk, text.separator), chunk.last)

        attempts: Iterator[tuple[Chunk, Block | None]]
        if text.size is None:
            attempts = map(attempt, chain([text.head], text.rest))
        else:  # Polars has its own threads; two chunks at a time keep them fed
            rest = text.chunks()
            attempts = chain(map(attempt, islice(rest, 1)), in_parallel(attempt, rest, most=2))
        for pair in attempts:
            yield stack(list(settle(*pair)))
            self.left_out = parser.closing.account()
