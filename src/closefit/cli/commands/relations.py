"""`closefit relations`."""

import closefit as cf
from ..flags import Choice, Counts, Files, Missing, Names, Output, Preprocess, Weights, error_scales
from ..reading import Reading


def relations(
    files: Files,
    /,
    *,
    tolerance: float | None = None,
    error_sd: Names = None,
    preprocess: Preprocess = None,
    weights: Weights = None,
    counts: Counts = None,
    missing: Missing = "drop",
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Find the equations that tie the columns together.

    Args:
        tolerance: The most that an equation may miss by, in standard deviations. Without it, 0.05
            or a clear gap decides.
        error_sd: A column's error, as NAME=0.1, with 0 for exact. The others are estimated.
    """
    output.check(files)
    with reading.table(files) as table:
        found = cf.relations(
            table,
            tolerance=tolerance,
            error_sd=error_scales(error_sd),
            preprocess=preprocess,
            weights=weights,
            counts=counts,
            missing=missing,
            **choice.of(table),
        )
        output.write_report(found, table, weights=weights, counts=counts)
    output.deliver(found)
