"""`closefit check`."""

import numpy as np

from closefit.cli.inputs import Files, Reading, saved_components
from closefit.cli.outputs import labelled
from closefit.errors import printable
from closefit.methods.checks import share
from closefit.methods.pca.diagnosis import Monitor
from closefit.sources.source import no_rows
from closefit.views.json import as_json
from closefit.views.numbers import number
from closefit.views.summaries.analysis import blame, verdict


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
    listed: list[dict[str, object]] = []
    rows = odd = empty = 0
    with reading.table(files, once=True) as table:
        names = table.labels[:1]
        for block in labelled(table, components.columns).carrying(names).blocks():
            found = monitor(block)
            rows, empty = rows + len(block), empty + int(np.isnan(found.q).sum())
            for i in np.flatnonzero(found.outliers).tolist():
                odd, row, label = (
                    odd + 1,
                    block.numbers[i] + 1,
                    block.labels[i, 0] if names else None,
                )
                if json:
                    listed.append(
                        {
                            "row": row,
                            "label": label,
                            "t2": found.t2[i],
                            "q": found.q[i],
                            "columns": found.blamed(i),
                        }
                    )
                else:
                    distances = f"T² {number(found.t2[i], 4)}, Q {number(found.q[i], 4)}"
                    name = f"row {row} ({label})" if label else f"row {row}"
                    line = f"{name}: {distances}; {blame(found.blamed(i))}"
                    print(printable(line), flush=not table.repeatable)
        if not rows:
            raise no_rows()
    if json:
        limits = {"t2_limit": monitor.t2_limit, "q_limit": monitor.q_limit, "alpha": alpha}
        print(as_json({"n": rows, "empty": empty, **limits, "outliers": listed}))
    else:
        print(verdict(odd, rows, found) + f" Not judged, having no value: {empty:,}." * bool(empty))
    return int(odd > 0)
