"""The commands that fit a model."""

from typing import Literal

import closefit as cf
from closefit.cli.inputs import Choice, Count, Files, Reading, count
from closefit.cli.outputs import Output, write_rows
from closefit.errors import ClosefitError
from closefit.sources import open_rows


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
    missing: Literal["drop", "error"] = "drop",
    scores: str | None = None,
    whiten: bool = False,
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Find the directions in which the rows vary.

    Args:
        files: Tables with the same columns, or - for standard input.
        k: How many components to keep. Without it, all.
        variance: Keep the fewest components that hold this share, such as 0.95.
        scale: Divide each column by its standard deviation.
        no_center: Leave the mean in.
        ddof: Divide sums of squares by n - DDOF. Without it, 1.
        weights: The column that holds each row's weight.
        missing: What to do with a row that has a gap. Without it, drop.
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
    output.deliver(model)


def fit(
    shape: Literal["point", "line", "plane"],
    files: Files,
    /,
    *,
    weights: str | None = None,
    missing: Literal["drop", "error"] = "drop",
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Find the point, line or plane closest to the rows.

    Args:
        shape: A plane has one dimension fewer than there are columns.
        files: Tables with the same columns, or - for standard input.
        weights: The column that holds each point's weight.
        missing: What to do with a point that has a gap. Without it, drop.
    """
    output.check(files)
    with reading.table(files) as table:
        points = open_rows(table, weights=weights, **choice.of(table))
        dim = {"point": 0, "line": 1, "plane": len(points.columns) - 1}[shape]
        flat = cf.fit_flat(points, dim, missing=missing)
    output.deliver(flat)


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
    output.deliver(found)
