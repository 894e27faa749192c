"""What every result can do. A subclass names its kind, and supplies its summary and report."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from closefit import arguments
from closefit.display import Document, Report
from closefit.display.json import as_json
from closefit.errors import ClosefitError, option, writing_page
from closefit.files.file_source import FileSource
from closefit.files.paths import refuse_table
from closefit.inputs import open_source
from closefit.runtime.forks import require_polars
from closefit.saving.archive import save
from closefit.saving.atomic import replacing
from closefit.saving.records import Saved
from closefit.sources import RowOutput, Source
from closefit.types import Data, FilePath


class Result(Saved, ABC):
    """A dataclass that prints, saves and reports itself. Its arrays do not change.

    Charts and reports are imported when they are asked for, since Altair is slow to load.

    Raises:
        ClosefitError: From the methods that write, if the path is also an input or cannot be
            written, or if an option does not go with this kind of result.

    Examples:
        >>> model = cf.pca("examples/penguins.csv", 2, scale=True)
        >>> model.save("model.npz")
        >>> cf.load("model.npz").apply("examples/penguins.csv", "scores.csv")
        'Wrote 344 rows to scores.csv, 2 of them from rows with gaps.'
    """

    derived: ClassVar[tuple[str, ...]] = ()
    """The properties that JSON shows beside the fields."""
    notes: tuple[str, ...] = ()
    """A field of every result that comes from a fit."""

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

    def _addendum(self) -> Report:
        """What it adds to the report on another result."""
        own = self._summary().report([])
        lead = own.title + (": see the tables." if own.tables else ".")
        tables = [replace(table, caption=table.caption or own.title) for table in own.tables]
        return replace(own, findings=[lead, *own.findings], tables=tables)

    def _outputs(self, level: float) -> dict[str, RowOutput]:
        """What `apply` can write, by the option that asks for it, with "" for none."""
        return {}

    def _inverse(self, sy: float) -> RowOutput | None:
        """What `apply` writes with `invert`."""
        return None

    def _for_imputing(self, rows: Source) -> "Result":
        """The result, with whatever it has to learn from the rows before it fills their gaps."""
        return self

    def _noted(self) -> Document:
        summary = self._summary()
        return Document(summary.headline, [*summary.parts, *self.notes])

    def __repr__(self) -> str:
        return self._noted().text()

    def _repr_html_(self) -> str:
        return self._noted().html()

    def save(self, path: FilePath) -> None:
        """Writes a file that `load` opens. An old one is replaced whole or not at all."""
        refuse_table(path)
        save(self, path)

    def to_json(self) -> str:
        """One object with the fields and the main properties, and with null for NaN."""
        return as_json(self)

    def apply(
        self,
        files: Data,
        out: FilePath,
        *,
        reconstruct: bool = False,
        impute: bool = False,
        whiten: bool = False,
        invert: bool = False,
        sy: float = 0.0,
        level: float = 0.95,
        dtype: DTypeLike | None = None,
    ) -> str:
        """Streams each row's scores, distance or prediction to a file, and says what it wrote.

        Args:
            files: Paths, or any other data. Columns that the model does not use are kept.
            out: A .csv, .tsv, .parquet, .arrow or .npy file, or "-" for standard output.
            reconstruct: Write the rows as the model sees them: denoised, or projected on a flat.
            impute: Write the rows with their gaps filled from the components.
            whiten: Give the scores a variance of 1.
            invert: Write the x at which a straight line has each y.
            sy: The standard error of such a y, which adds to that of the line.
            level: The share of new measurements between the bounds of a prediction.
            dtype: "float32" or "float64". By default, scores have the precision of the files.
        """
        from closefit.files.export import write_rows

        arguments.not_both(impute=impute, reconstruct=reconstruct)
        outputs = self._outputs(arguments.share("level", level))
        if sy and not invert:
            raise ClosefitError(f"{option('sy', sy)} goes with {option('invert')}. Give both.")
        if invert and (inverse := self._inverse(sy and arguments.positive("sy", sy))):
            outputs["invert"] = inverse
        options = {"impute": impute, "reconstruct": reconstruct, "whiten": whiten, "invert": invert}
        asked = [name for name, value in options.items() if value] or [""]
        for name in (name for name in asked if name not in outputs):
            raise ClosefitError(
                f"{option(name)} does not go with a {type(self).__name__}. Leave it out."
                if outputs
                else f"a {self._kind} result has nothing to write for each row. Print it instead."
            )
        source = open_source(files)
        outputs = self._for_imputing(source)._outputs(level) if impute else outputs
        return write_rows(outputs[asked[0]], source, out, False, arguments.precision(dtype))

    def report(
        self,
        path: FilePath,
        data: Data = None,
        *,
        color: Data = None,
        weights: Data = None,
        also: Sequence["Result | Report | str"] = (),
    ) -> None:
        """Writes an HTML report that works offline.

        Args:
            path: The file to write.
            data: The rows to show and to judge.
            color: The column to colour the scores by, or a label for each row.
            weights: Those of the fit. Rows of weight 0 are left out here too.
            also: More for the same page: results such as a rotation or a test set's errors, and
                sentences, which lead the findings.
        """
        from closefit.display.page import page

        source = None if data is None else open_source(data)
        refuse_table(path)
        require_polars()
        rows = source if source and source.traits.repeatable else None
        context = copy_context()
        context.run(writing_page.set, True)
        report = context.run(self._report, rows, color, weights)
        report.findings[:0] = [each for each in also if isinstance(each, str)]
        for other in also:
            if not isinstance(other, str):
                report.extend(other._addendum() if isinstance(other, Result) else other)
        if weights is not None:
            by = f' by "{weights}"' if isinstance(weights, str) else ""
            report.findings.append(f"The rows are weighted{by}.")
        report.findings += self.notes
        html = page(report, source.origin if isinstance(source, FileSource) else "")
        with replacing(path) as file:
            file.write(html.encode())
