"""What every result can do. A subclass names its kind, and supplies its summary and report."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from closefit.display.document import Document, Report
from closefit.errors import ClosefitError
from closefit.files import Table
from closefit.inputs import open_source
from closefit.saving.archive import save
from closefit.saving.atomic import replacing
from closefit.saving.records import Saved
from closefit.sources import Source
from closefit.types import Data, FilePath


class Result(Saved, ABC):
    """A dataclass that prints, saves and reports itself. Its arrays do not change.

    Charts and reports are imported when they are asked for, since Altair is slow to load.
    """

    derived: ClassVar[tuple[str, ...]] = ()
    """The properties that JSON shows beside the fields."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if type(value) is np.ndarray:
                value.flags.writeable = False

    @abstractmethod
    def _summary(self) -> Document:
        """What the result says about itself, most wanted first."""

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        """The report's contents. Without the rows, it has no chart of them."""
        raise ClosefitError(f"there is no report on a {type(self).__name__}. Print it instead.")

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def save(self, path: FilePath) -> None:
        """Writes a file that `load` opens. An old one is replaced whole or not at all."""
        save(self, path)

    def report(
        self, path: FilePath, data: Data = None, *, color: Data = None, weights: Data = None
    ) -> None:
        """Writes an HTML report that works offline.

        Args:
            path: The file to write.
            data: The rows to show and to judge.
            color: The column to colour the scores by, or a label for each row.
            weights: Those of the fit. Rows of weight 0 are left out here too.
        """
        from closefit.display.page import page

        source = None if data is None else open_source(data)
        rows = source if source and source.traits.repeatable else None
        report = self._report(rows, color, weights)
        html = page(report, source.origin if isinstance(source, Table) else "")
        with replacing(path) as file:
            file.write(html.encode())
