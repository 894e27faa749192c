"""Where a command's results go."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from cyclopts import Group, Parameter

from closefit import views
from closefit.cli.terminal import note
from closefit.errors import ClosefitError, counted
from closefit.sources import Block
from closefit.sources.columns import match
from closefit.sources.files import Table
from closefit.sources.source import RowFunction, no_rows
from closefit.sources.threads import in_parallel
from closefit.views.json import as_json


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
        """Refuses, before any work, paths that cannot or must not be written."""
        check_paths(inputs, rows, self.save, self.report)

    def write_report(self, result: Any, table: Table | None, color: str | None = None) -> None:
        """Writes the report, if one was asked for."""
        if self.report:
            result.report(self.report, table, color=color)
            note(f"Wrote the report to {self.report}.")

    def deliver(
        self, result: Any, more: Sequence[str] = (), saved: Any = None, **extra: object
    ) -> None:
        """Prints the result with `more` text or `extra` keys, and saves it or `saved`."""
        if self.save:
            (result if saved is None else saved).save(self.save)
        print(
            as_json(result, **extra) if self.json else "\n\n".join([views.as_text(result), *more])
        )


def check_paths(inputs: Sequence[str], rows: str | None, *others: str | None) -> None:
    """Refuses outputs that are inputs too, that are each other, or that have no folder."""
    if rows:
        from closefit.views.export import check_format

        check_format(rows)
    if "-" in others:
        raise ClosefitError("only rows can go to standard output. Name a file.")
    outputs = [Path(path).expanduser() for path in (rows, *others) if path and path != "-"]
    for output in outputs:
        if output.is_dir() or not output.parent.is_dir():
            problem = "it is a folder" if output.is_dir() else "its folder does not exist"
            raise ClosefitError(f"cannot write {output}: {problem}.")
        if output.is_file() and any(os.path.samestat(output.stat(), s) for s in _stats(inputs)):
            raise ClosefitError(f"{output} is also an input. Name another file for the output.")
    for first, second in combinations(outputs, 2):
        if first.resolve() == second.resolve():
            raise ClosefitError(f"two outputs would go to {first}. Name a file for each.")


def _stats(inputs: Sequence[str]) -> Iterator[os.stat_result]:
    for name in inputs:
        if name == "-":
            yield os.fstat(sys.stdin.fileno())
        elif (path := Path(name).expanduser()).exists():
            yield path.stat()


def labelled(table: Table, columns: Sequence[str]) -> Table:
    """The table's columns for a model, carrying all the others along as labels."""
    matched = match(table, columns)
    assert isinstance(matched, Table)
    used = set(matched.columns if table.stored is None else table.names)
    return matched.carrying([name for name in table.names if name not in used])


def write_rows(
    path: str,
    table: Table,
    columns: Sequence[str],
    function: RowFunction,
    names: Sequence[str],
    *,
    compact: bool = False,
    labels_last: bool = False,
) -> None:
    """Writes a model's function of each row beside the columns that the model does not use."""
    from closefit.views.export import Part, export

    rows = gaps = 0

    def work(block: Block) -> tuple[Part, int]:
        return (block.labels, function(block)), int(block.incomplete().sum())

    def parts() -> Iterator[Part]:
        nonlocal rows, gaps
        for part, incomplete in (in_parallel if table.repeatable else map)(
            work, (source.compact() if compact else source).blocks()
        ):
            rows, gaps = rows + len(part[1]), gaps + incomplete
            yield part
        if not rows:
            raise no_rows()

    source = labelled(table, columns)
    export(path, parts(), names, labels_last)
    remarks = f", {gaps:,} of them from rows with gaps" if gaps else ""
    if source.carried and path.lower().endswith(".npy"):
        remarks += " (.npy has no room for labels)"
    note(f"Wrote {counted(rows, 'row')} to {'standard output' if path == '-' else path}{remarks}.")
