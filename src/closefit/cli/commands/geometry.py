"""`closefit fit` and `closefit normals`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import numpy as np
from cyclopts import Parameter

import closefit as cf
from closefit.arguments import not_both
from closefit.errors import ClosefitError, counted, refusing
from closefit.files.paths import check_paths, is_cloud
from closefit.inputs import open_rows, open_source
from closefit.methods.geometry.summary import form_sentences
from closefit.sources import choose
from ..flags import Choice, Files, Missing, Out, Output, Sigma, Weights, column_or_number
from ..reading import Reading
from ..terminal import note

_FITS: dict[str, Callable[..., cf.Flat]] = {
    "point": partial(cf.fit_flat, dim=0),
    "line": cf.fit_line,
    "plane": cf.fit_plane,
}


def fit(
    shape: Literal["point", "line", "plane"],
    files: Files,
    /,
    *,
    robust: bool = False,
    zone: bool = False,
    by: str | None = None,
    weights: Weights = None,
    sigma: Sigma = None,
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
    if by and (shape != "plane" or robust or zone or weights or sigma or output.report):
        raise ClosefitError(
            "--by is for `fit plane`, and goes with none of --robust, --zone, --weights, "
            "--sigma and --report."
        )
    output.check(files)
    with reading.table(files) as table:
        if by:
            output.deliver(cf.fit_planes(table, groups=by, missing=missing, **choice.of(table)))
            return
        stated = column_or_number("sigma", sigma, table)
        flat = _FITS[shape](
            table, weights=weights, sigma=stated, missing=missing, robust=robust, **choice.of(table)
        )
        # By name, which a flat that was fitted to x1, x2 and x3 would not go by.
        rows = choose(open_source(table), [*flat.columns, *([weights] if weights else [])])
        points = open_rows(rows, flat.columns, weights=flat.inliers if robust else weights)
        width = flat.peak_to_valley(points)
        narrowest = cf.minimum_zone(points, flat.dim, columns=flat.columns).width if zone else None
        output.write_report(flat, rows, weights=weights)
    sentences = form_sentences(flat, width, narrowest)
    output.deliver(flat, sentences, peak_to_valley=width, minimum_zone=narrowest)


def normals(
    files: Files,
    /,
    *,
    out: Out = "-",
    k: Annotated[int | None, Parameter(name=["-k", "--neighbours"])] = None,
    radius: float | None = None,
    viewpoint: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    missing: Missing = "drop",
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Write a point cloud with the normal and the shape of each point's neighbourhood.

    Args:
        files: Point clouds, or tables with three coordinates.
        out: A .las, .laz, .ply, .xyz, .csv, .parquet or .npy file. Without it, standard output.
        k: The points in each neighbourhood, the point itself among them. Without it, 20.
        radius: Instead of -k: take all points within this distance.
        viewpoint: Turn the normals toward this point, given as X,Y,Z, and not up.
    """
    not_both(k=k, radius=radius)
    k, eye = 20 if k is None else k, _point(viewpoint)
    check_paths(files, *([None, out] if is_cloud(out) else [out]))
    with reading.table(files) as table:
        chosen = choice.of(table)
        planes = cf.local_planes(table, k, radius, viewpoint=eye, missing=missing, **chosen)
        note(planes.write(table, out))
    if invalid := int(np.count_nonzero(~planes.valid)):
        note(f"No plane is defined at {counted(invalid, 'point')}; see the column valid.")


def _point(text: str | None) -> list[float] | None:
    with refusing(f"--viewpoint {text} is not of the form X,Y,Z.", ValueError):
        return None if text is None else [float(part) for part in text.split(",")]
