"""The commands that fit a model."""

from typing import Any, Literal

import closefit as cf
from closefit.cli.inputs import Choice, Count, Files, Reading, count
from closefit.cli.outputs import Output, write_rows
from closefit.errors import ClosefitError


def pca(
    files: Files,
    /,
    *,
    k: Count = None,
    variance: float | None = None,
    scale: bool = False,
    no_center: bool = False,
    ddof: int = 1,
    weights: str | None = None,
    missing: Literal["drop", "error", "impute"] = "drop",
    robust: bool = False,
    varimax: bool = False,
    bootstrap: int | None = None,
    color: str | None = None,
    scores: str | None = None,
    whiten: bool = False,
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Find the directions in which the rows vary.

    Args:
        files: Tables with the same columns, or - for standard input.
        k: How many components to keep, or "auto" for those above noise. Without it, all.
        variance: Keep the fewest components that hold this share, such as 0.95.
        scale: Divide each column by its standard deviation.
        no_center: Leave the mean in.
        ddof: Divide sums of squares by n - DDOF. Without it, 1.
        weights: The column that holds each row's weight.
        missing: What to do with a row that has a gap. Without it, drop.
        robust: Fit only the rows that belong together, even if nearly half do not.
        varimax: Also show the loadings after varimax rotation.
        bootstrap: Also show 95% intervals, from this many resamples.
        color: The column to colour the report's scores by.
        scores: Write each row's scores to this .csv, .parquet or .npy file.
        whiten: Give the written scores a variance of 1.
    """
    if scores == "-":
        raise ClosefitError("the summary goes to standard output. Name a file for --scores.")
    output.check(files, scores)
    with reading.table(files) as table:
        model = cf.pca(
            table,
            count(k),
            variance=variance,
            scale=scale,
            center=not no_center,
            ddof=ddof,
            weights=weights,
            missing=missing,
            robust=robust,
            **choice.of(table),
        )
        if scores:
            write_rows(
                scores,
                table,
                model.columns,
                lambda b: model.scores_of(b, whiten),
                model.names,
                compact=True,
            )
        output.write_report(model, table, color)
        extra: dict[str, Any] = {"varimax": model.varimax()} if varimax else {}
        if bootstrap is not None:
            extra["bootstrap"] = model.bootstrap(table, bootstrap)
    output.deliver(model, list(map(repr, extra.values())), **extra)


def relations(
    files: Files,
    /,
    *,
    tolerance: float = 0.05,
    weights: str | None = None,
    missing: Literal["drop", "error"] = "drop",
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Find the equations that tie the columns together.

    Args:
        files: Tables with the same columns, or - for standard input.
        tolerance: The most that an equation may miss by, in standard deviations. Without it, 0.05.
        weights: The column that holds each row's weight.
        missing: What to do with a row that has a gap. Without it, drop.
    """
    output.check(files)
    with reading.table(files) as table:
        found = cf.relations(
            table, tolerance=tolerance, weights=weights, missing=missing, **choice.of(table)
        )
        output.write_report(found, table)
    output.deliver(found)
