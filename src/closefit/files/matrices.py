"""Sparse matrices in SciPy's `.npz` and in Matrix Market files."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scipy.io import mmread
from scipy.sparse import csr_array, load_npz

from closefit.errors import ClosefitError, option, refusing
from closefit.sources import Block, Source, choose
from closefit.sources.sparse import SparseSource
from .options import Options
from .reader import Reader

_FAULTS = ValueError, KeyError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error


class SparseReader(Reader):
    """A sparse matrix, which is held in memory as it is stored."""

    named = False

    def __init__(self, name: str, path: Path, options: Options) -> None:
        if options.labels or options.na:
            raise ClosefitError(f"{option('labels')} and {option('na')} are not for sparse files.")
        with refusing("not a whole sparse matrix ({}). Save a dense array as .npy.", *_FAULTS):
            matrix = load_npz(path) if zipfile.is_zipfile(path) else _matrix_market(path)
            if hasattr(matrix, "check_format"):  # before a conversion trusts its indices
                matrix.check_format()
            matrix = csr_array(matrix)
        self.source = source = SparseSource(matrix.T if options.transpose else matrix)
        self.name, self.options, self.rows, self.stored = (
            name,
            options,
            source.rows,
            source.array.nnz,
        )
        self.names = self.columns = source.columns
        self.epsilon = dict(zip(source.columns, source.schema.epsilon, strict=True))

    def blocks(self, columns: tuple[str, ...], labels: tuple[str, ...]) -> Iterator[Block]:
        return choose(self.source.carrying(labels), columns).blocks()

    def compact(self, columns: tuple[str, ...]) -> Source:
        return choose(self.source, columns).compact()

    def account(self) -> list[str]:
        return [f"a sparse matrix of {self.stored:,} values", *self.options.account()]


def _matrix_market(path: Path) -> Any:
    with path.open("rb") as file:
        packed = file.peek(2).startswith(b"\x1f\x8b")
        return mmread(gzip.GzipFile(fileobj=file) if packed else path, spmatrix=False)
