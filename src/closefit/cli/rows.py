"""Writes one row of results for each row of a table."""

from collections.abc import Iterator, Sequence

from closefit.cli.terminal import note
from closefit.errors import counted
from closefit.files import Table
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, match, no_rows
from closefit.sources.source import RowFunction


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
    from closefit.files.export import Part, export

    source, rows, gaps = labelled(table, columns), 0, 0
    blocks = (source.compact() if compact else source).blocks()

    def work(block: Block) -> tuple[Part, int]:
        labels = dict(zip(source.carried, block.labels, strict=True))
        return (labels, function(block)), int(block.incomplete().sum())

    def parts() -> Iterator[Part]:
        nonlocal rows, gaps
        # Threads would hold back a live stream's answers until more rows came.
        for part, incomplete in (in_parallel if table.repeatable else map)(work, blocks):
            rows, gaps = rows + len(part[1]), gaps + incomplete
            yield part
        if not rows:
            raise no_rows()

    export(path, parts(), names, labels_last)
    remarks = f", {gaps:,} of them from rows with gaps" if gaps else ""
    if source.carried and path.lower().endswith(".npy"):
        remarks += " (.npy has no room for labels)"
    note(f"Wrote {counted(rows, 'row')} to {'standard output' if path == '-' else path}{remarks}.")
