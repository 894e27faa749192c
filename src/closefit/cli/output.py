"""The flags that say where a fit's result goes."""

from collections.abc import Sequence
from dataclasses import dataclass

from cyclopts import Group, Parameter

from closefit.cli.flags import Color, Weights
from closefit.cli.terminal import note
from closefit.display.json import as_json
from closefit.files.paths import check_paths
from closefit.files.table import Table
from closefit.methods.result import Result


@Parameter(name="*", group=Group("Output", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class Output:
    """What is done with a result.

    Attributes:
        json: Print one JSON object instead of text.
        save: Save the result to this file, for `closefit apply` or `closefit.load`.
        report: Write a report with charts to this HTML file.
    """

    json: bool = False
    save: str | None = None
    report: str | None = None

    def check(self, inputs: Sequence[str], rows: str | None = None) -> None:
        """Refuses paths that cannot or must not be written."""
        check_paths(inputs, rows, self.save, self.report)

    def write_report(
        self, result: Result, table: Table | None, color: Color = None, weights: Weights = None
    ) -> None:
        """Writes the report, if one was asked for."""
        if self.report:
            result.report(self.report, table, color=color, weights=weights)
            note(f"Wrote the report to {self.report}.")

    def deliver(
        self, result: Result, more: Sequence[str] = (), saved: Result | None = None, **extra: object
    ) -> None:
        """Prints the result with `more` text or `extra` keys, and saves it or `saved`."""
        if self.save:
            (result if saved is None else saved).save(self.save)
        print(as_json(result, **extra) if self.json else "\n\n".join([repr(result), *more]))
