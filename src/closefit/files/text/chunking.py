"""Bytes as UTF-8 with plain line ends, in pieces that end where a record does."""

import codecs
import gzip
import os
import re
import select
import zlib
from collections.abc import Iterator
from io import BufferedReader
from itertools import islice
from typing import NamedTuple

import chardetng_py
import numpy as np
import webencodings

from closefit.errors import ClosefitError, option, refusing
from ..options import LONGEST_LINE

FIRST_CHUNK = 2**19
CHUNK = 2**22
_HELD_BACK = 2**14
"""So much waits for the next chunk, so that a table's closing lines arrive together."""
_QUOTED = re.compile(rb'(?:^|(?<=[,;\t| ]))"[^"]*+(?:""[^"]*+)*+(")?', re.MULTILINE)


class Chunk(NamedTuple):
    """Whole records, each with a line end."""

    data: bytes
    line: int
    """The number of its first line."""
    lines: int
    last: bool

    def halves(self, least: int) -> list["Chunk"]:
        """The chunk in two, or nothing if it is no larger than `least` or one record."""
        end = _record_end(self.data, len(self.data) // 2) if len(self.data) > least else 0
        lines = self.data.count(b"\n", 0, end)
        first = Chunk(self.data[:end], self.line, lines, False)
        second = Chunk(self.data[end:], self.line + lines, self.lines - lines, self.last)
        return [first, second] if end else []


class Decoder:
    """Recodes a stream. ASCII is the same in all code pages, so it leaves the choice open."""

    def __init__(self, encoding: str | None) -> None:
        self._decoder = self._for(encoding) if encoding else None

    @staticmethod
    def _for(encoding: str) -> webencodings.IncrementalDecoder:
        with refusing(f'{option("encoding", encoding)} is not known. Try "utf-8".', LookupError):
            known = webencodings.lookup(encoding) or webencodings.Encoding(
                encoding, codecs.lookup(encoding)
            )
        return webencodings.IncrementalDecoder(known, "strict")

    @property
    def encoding(self) -> str | None:
        """The encoding's name, once a byte has shown it."""
        return self._decoder and self._decoder.encoding and self._decoder.encoding.name

    def __call__(self, data: bytes) -> bytes:
        if self._decoder is None:
            if data.isascii():
                return data
            lines = (line for line in data.splitlines(keepends=True) if not line.isascii())
            sample = b"".join(islice(lines, 500))
            self._decoder = self._for(chardetng_py.detect(sample, allow_utf8=True))
        try:
            return bytes(self._decoder.decode(data, final=not data).encode())
        except UnicodeError:
            raise ClosefitError(
                f"the text is not all {self.encoding}. Name its encoding with "
                f"{option('encoding', '…')}, or save it as UTF-8."
            ) from None


def chunks(file: BufferedReader, decoder: Decoder, *, live: bool = False) -> Iterator[Chunk]:
    """A file's records. A `live` one is passed on as it arrives."""
    line, rest = 1, b""
    for piece in _plain_line_ends(map(decoder, _reads(file, live))):
        data = rest + piece
        end = 0
        if live and (line > 1 or data.count(b"\n") > 3) and _is_idle(file):
            end = _record_end(data, len(data))
        elif line > 1 or _shows_layout(data):
            end = _record_end(data, len(data) - _HELD_BACK)
        if len(data) - end > LONGEST_LINE:
            raise ClosefitError(
                f"the record on line {line} is longer than the limit of {LONGEST_LINE >> 20} MB. "
                "Check that the file is a table, and that every quote in it closes."
            )
        rest = data[end:]
        if end:
            chunk = Chunk(data[:end], line, count(data, "\n", end), False)
            line += chunk.lines
            del data, piece
            yield chunk
    yield _last_chunk(rest, line)


def _reads(file: BufferedReader, live: bool) -> Iterator[bytes]:
    """A small read and then large ones, each up to a line end. The last is empty."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    read, size = stream.read1 if live else stream.read, FIRST_CHUNK
    with refusing("the archive is damaged or cut short ({}).", EOFError, zlib.error):
        while data := read(size):
            yield data if data[-1] in b"\r\n" else data + stream.readline(2**16)
            size = CHUNK
    yield b""


def _plain_line_ends(pieces: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for piece in pieces:
        whole = piece.removeprefix(b"\n") if after_return else piece
        after_return = piece.endswith(b"\r")
        yield whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in whole else whole


def _shows_layout(data: bytes) -> bool:
    """Whether there is enough for a first chunk. A smaller file comes as one."""
    return (len(data) >= FIRST_CHUNK and data.count(b"\n") > 12) or len(data) > 2 * CHUNK


def _is_idle(pipe: BufferedReader) -> bool:
    """Whether the writer has paused, so that what has come should not wait. Windows cannot tell."""
    return os.name != "nt" and not select.select([pipe], [], [], 0.05)[0]


def count(data: bytes, character: str, end: int = -1) -> int:
    """`bytes.count` at several times the speed."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord(character)))


def _open_quote(data: bytes, end: int) -> int | None:
    """Where a quoted cell starts that is still open at `end`."""
    if b'"' not in data or count(data, '"', end) % 2 == 0:
        return None
    return next((cell.start() for cell in _QUOTED.finditer(data, 0, end) if not cell[1]), None)


def _record_end(data: bytes, before: int) -> int:
    end = data.rfind(b"\n", 0, max(before, 0)) + 1
    while (opening := _open_quote(data, end)) is not None:
        end = data.rfind(b"\n", 0, opening) + 1
    return end


def _last_chunk(data: bytes, line: int) -> Chunk:
    if (opening := _open_quote(data, len(data))) is not None:
        line += data.count(b"\n", 0, opening)
        raise ClosefitError(f'a quote (") opens on line {line} and never closes. Correct the line.')
    data = data.rstrip(b"\x1a\n") + b"\n"  # DOS marks the end of a file
    return Chunk(data, line, data.count(b"\n"), True)
