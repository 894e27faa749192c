"""Delimited and space-aligned text of any size."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from io import BufferedReader
from itertools import chain, islice

from closefit.errors import ClosefitError, option
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, stack
from closefit.sources.cells import Record
from ..layout import GridReader, LaidOutReader, sample_of
from ..layout.finding import find_layout
from ..layout.parser import RowParser
from ..options import MOST_COLUMNS, Options
from ..reader import Reader, progress
from .chunking import Chunk, Decoder, chunks
from .dialect import NAMES, find_separator, given_separator, records

Opener = Callable[[], AbstractContextManager[BufferedReader]]

_SMALL_CHUNK = 2**15


class Text:
    """A stream of text, with what its first lines show."""

    def __init__(self, name: str, opener: Opener, options: Options, size: int | None) -> None:
        self.name, self.opener, self.size = name, opener, size
        self.encoding, self.options = options.encoding, options
        self.rest = self.chunks()
        self.heads = [next(self.rest)]
        while options.lines and not self.heads[-1].last and sum(c.lines for c in self.heads) < 400:
            self.heads.append(next(self.rest))
        data, lines = b"".join(c.data for c in self.heads), sum(c.lines for c in self.heads)
        head = Chunk(data, self.heads[0].line, lines, False)
        if head.data.count(b"\0") > max(len(head.data) // 50, head.lines):
            raise ClosefitError(
                "this is not a table in a known format. "
                f"If it is text, name its encoding: {option('encoding', 'utf-16le')}, say."
            )
        self.skip = max(options.skip + 1 - head.line, 0)
        first_line = head.data[: head.data.index(b"\n")]
        if max(first_line.count(mark.encode()) for mark in ",;\t|") >= MOST_COLUMNS:
            raise ClosefitError(f"line 1 has more columns than the limit of {MOST_COLUMNS:,}.")
        self.separator = (
            given_separator(options.sep) if options.sep else find_separator(head, self.skip)
        )

    def chunks(self) -> Generator[Chunk, None, None]:
        """One pass. A stream of unknown size is live."""
        decoder = Decoder(self.encoding)
        with self.opener() as file:
            for chunk in chunks(file, decoder, live=self.size is None):
                self.encoding = self.encoding or decoder.encoding
                if self.size:
                    progress.get()(self.name, file.tell() / self.size)
                for wanted in (
                    _runs_in(chunk, self.options.spans) if self.options.lines else [chunk]
                ):
                    yield wanted
                    if wanted.last:
                        return

    def records(self) -> Iterator[Record]:
        for chunk in chain(self.heads, self.rest):
            yield from records(chunk, self.separator)

    def account(self) -> str:
        encoding = "" if self.encoding in (None, "utf-8") else f"{self.encoding} "
        return f"{NAMES.get(self.separator, repr(self.separator))}-separated {encoding}text"


def _runs_in(chunk: Chunk, spans: list[range]) -> Iterator[Chunk]:
    """The chunk's runs of wanted lines. Once no more can follow, one is marked as the last."""
    start, stop = chunk.line, chunk.line + chunk.lines
    runs = [run for s in spans if (run := range(max(s.start, start), min(s.stop, stop)))]
    ended = chunk.last or stop >= spans[-1].stop
    for run in runs:
        data = chunk.data
        if len(run) < chunk.lines:
            data = b"\n".join(data.split(b"\n")[run.start - start : run.stop - start]) + b"\n"
        yield Chunk(data, run.start, len(run), ended and run is runs[-1])
    if ended and not runs:
        yield Chunk(b"\n", stop, 1, True)


def open_text(name: str, opener: Opener, options: Options, size: int | None) -> Reader:
    """A reader that holds a small file's cells, or one that streams a large file."""
    text = Text(name, opener, options, size)
    if text.heads[-1].last or options.transpose:
        return GridReader(name, list(text.records()), options, [text.account()], text.separator)
    return TextReader(text, options)


class TextReader(LaidOutReader):
    """Text that is parsed a chunk at a time, on every pass."""

    cost = 2000

    def __init__(self, text: Text, options: Options) -> None:
        self.text = text
        first = chain.from_iterable(records(chunk, text.separator) for chunk in text.heads)
        head = list(islice(first, text.skip, text.skip + 2000))
        layout = find_layout(sample_of(head), options, text.separator)
        super().__init__(text.name, layout, options, [text.account()])
        if text.size is not None:
            self.settle_empty_columns(text.records())
            text.rest.close()
            del text.heads

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        text, parser = self.text, RowParser(self.layout, self.options, columns, labels)
        from .fast import FastParser

        fast = FastParser(parser, text.separator)

        def attempt(chunk: Chunk) -> tuple[Chunk, Block | None]:
            plain = not chunk.last and chunk.line >= self.layout.header.first_data
            return chunk, fast.parse(chunk) if plain else None

        def settle(chunk: Chunk, block: Block | None) -> Iterator[Block]:
            if block is not None:
                parser.count(len(block))
                parser.summaries.tally(block.values)
                yield block
            elif not chunk.last and (halves := chunk.halves(_SMALL_CHUNK)):
                for half in halves:  # most lines are plain even where some are not
                    yield from settle(*attempt(half))
            else:
                yield parser.parse(records(chunk, text.separator), chunk.last)

        def attempts() -> Generator[tuple[Chunk, Block | None], None, None]:
            if text.size is None:
                yield from map(attempt, chain(text.heads, text.rest))
            else:  # Polars has its own threads; two chunks at a time keep them fed
                rest = text.chunks()
                yield from map(attempt, islice(rest, 1))
                yield from in_parallel(attempt, rest, most=2)

        with closing(attempts()) as pairs:  # or a refusal would keep the threads while it lives
            for pair in pairs:
                yield stack(list(settle(*pair)))
                self.left_out = parser.closing.account()
