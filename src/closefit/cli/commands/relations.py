"""`closefit relations`."""

import closefit as cf
from ..flags import Choice, Files, Missing, Output, Weights
from ..reading import Reading


def relations(
    files: Files,
    /,
    *,
    tolerance: float = 0.05,
    weights: Weights = None,
    missing: Missing = "drop",
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Find the equations that tie the columns together.

    Args:
        tolerance: The most that an equation may miss by, in standard deviations. Without it, 0.05.
    """
    output.check(files)
    with reading.table(files) as table:
        found = cf.relations(
            table, tolerance=tolerance, weights=weights, missing=missing, **choice.of(table)
        )
        output.write_report(found, table, weights=weights)
    output.deliver(found)
