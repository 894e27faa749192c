"""`closefit check`."""

from typing import Any

import numpy as np

import closefit as cf
from closefit.arguments import share
from closefit.cli.flags import Files
from closefit.cli.reading import Reading
from closefit.cli.rows import labelled
from closefit.cli.saved import saved_components
from closefit.display.json import as_json
from closefit.display.numbers import number
from closefit.errors import printable
from closefit.methods.pca.diagnosis import blame, verdict
from closefit.methods.pca.monitor import Monitor
from closefit.sources import Block, no_rows


def check(
    model: str,
    files: Files,
    /,
    *,
    alpha: float = 0.01,
    training: bool = False,
    json: bool = False,
    reading: Reading = Reading(),
) -> int:
    """List the rows that do not fit saved components, and exit with 1 if there are any.

    Args:
        model: A file written by `closefit pca --save`.
        files: Tables with the model's columns, or - for standard input.
        alpha: The share of normal rows that is listed. Without it, 0.01.
        training: These are the rows that the model was fitted to.
        json: Print one JSON object instead of text.
    """
    components = saved_components(model)
    monitor = Monitor(components, share("alpha", alpha), training)
    listed: list[dict[str, Any]] = []
    rows = odd = empty = 0
    with reading.table(files, once=True) as table:
        for block in labelled(table, components.columns).carrying(table.schema.labels[:1]).blocks():
            found = monitor(block)
            rows, empty = rows + len(block), empty + int(np.isnan(found.q).sum())
            for i in np.flatnonzero(found.outliers).tolist():
                odd += 1
                entry = _entry(found, block, i)
                if json:
                    listed.append(entry)
                else:
                    print(_line(**entry), flush=not table.repeatable)
        if not rows:
            raise no_rows()
    if json:
        limits = {"t2_limit": monitor.t2_limit, "q_limit": monitor.q_limit, "alpha": alpha}
        print(as_json({"n": rows, "empty": empty, **limits, "outliers": listed}))
    else:
        unjudged = f" Not judged, having no value: {empty:,}." if empty else ""
        print(verdict(odd, rows, found) + unjudged)
    return int(odd > 0)


def _entry(found: cf.Diagnosis, block: Block, i: int) -> dict[str, Any]:
    return {
        "row": block.numbers[i] + 1,
        "label": block.labels[0][i] if block.labels else None,
        "t2": found.t2[i],
        "q": found.q[i],
        "columns": found.blamed(i),
    }


def _line(row: int, label: object, t2: float, q: float, columns: dict[str, float]) -> str:
    name = f"row {row} ({label})" if label else f"row {row}"
    return printable(f"{name}: T² {number(t2, 4)}, Q {number(q, 4)}; {blame(columns)}")
