"""`closefit fit`."""

from typing import Literal

import closefit as cf
from closefit.cli.choice import Choice
from closefit.cli.flags import Files, Missing, Weights
from closefit.cli.output import Output
from closefit.cli.reading import Reading
from closefit.errors import ClosefitError
from closefit.inputs import open_rows, with_weights
from closefit.methods.geometry.summary import form_sentences


def fit(
    shape: Literal["point", "line", "plane"],
    files: Files,
    /,
    *,
    robust: bool = False,
    zone: bool = False,
    by: str | None = None,
    weights: Weights = None,
    missing: Missing = "drop",
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Find the point, line or plane closest to the rows.

    Args:
        shape: A plane has one dimension fewer than there are columns.
        robust: Fit only the points that lie on one flat, even if 40% do not.
        zone: Also find the minimum zone: flatness or straightness by ISO 1101.
        by: Fit one plane for each value of this column.
    """
    if by and (shape != "plane" or robust or zone or weights or output.report):
        raise ClosefitError(
            "--by is for `fit plane`, and goes with none of --robust, --zone, --weights "
            "and --report."
        )
    output.check(files)
    with reading.table(files) as table:
        if by:
            output.deliver(cf.fit_planes(table, groups=by, missing=missing, **choice.of(table)))
            return
        points = open_rows(table, weights=weights, **choice.of(table))
        dim = {"point": 0, "line": 1, "plane": len(points.columns) - 1}[shape]
        flat = cf.fit_flat(points, dim, missing=missing, robust=robust)
        fitted = with_weights(points, flat.inliers)
        width = flat.peak_to_valley(fitted)
        narrowest = cf.minimum_zone(fitted, dim).width if zone else None
        output.write_report(flat, table, weights=weights)
    sentences = form_sentences(flat, width, narrowest)
    output.deliver(flat, sentences, peak_to_valley=width, minimum_zone=narrowest)
