"""The commands that fit points, lines and planes."""

from typing import Annotated, Literal

import numpy as np
from cyclopts import Parameter

import closefit as cf
from closefit.cli.inputs import Choice, Files, Reading
from closefit.cli.outputs import Output, check_paths, write_rows
from closefit.cli.terminal import note
from closefit.errors import ClosefitError, counted
from closefit.sources import open_rows
from closefit.views.summaries.flat import form_sentences, peak_to_valley

_FEATURES = ("linearity", "planarity", "sphericity", "surface_variation")


def fit(
    shape: Literal["point", "line", "plane"],
    files: Files,
    /,
    *,
    robust: bool = False,
    zone: bool = False,
    by: str | None = None,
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
        robust: Fit only the points that lie on one flat, even if 40% do not.
        zone: Also find the minimum zone: flatness or straightness by ISO 1101.
        by: Fit one plane for each value of this column.
        weights: The column that holds each point's weight.
        missing: What to do with a point that has a gap. Without it, drop.
    """
    if by and (shape != "plane" or robust or zone or weights or output.report or missing != "drop"):
        raise ClosefitError(
            "--by is for `fit plane`, and goes with none of --robust, --zone, --weights, "
            "--missing and --report."
        )
    output.check(files)
    with reading.table(files) as table:
        if by:
            output.deliver(cf.fit_planes(table, groups=by, **choice.of(table)))
            return
        points = open_rows(table, weights=weights, **choice.of(table))
        dim = {"point": 0, "line": 1, "plane": len(points.columns) - 1}[shape]
        flat = cf.fit_flat(points, dim, missing=missing, robust=robust)
        width, narrowest = peak_to_valley(flat, points), None
        if zone:
            rows = points.gather().floats()
            narrowest = cf.minimum_zone(
                rows if flat.inliers is None else rows[flat.inliers], dim
            ).width
        output.write_report(flat, table)
    output.deliver(
        flat, form_sentences(flat, width, narrowest), peak_to_valley=width, minimum_zone=narrowest
    )


def normals(
    files: Files,
    /,
    *,
    out: Annotated[str, Parameter(name=["-o", "--out"])] = "-",
    k: Annotated[int | None, Parameter(name=["-k", "--neighbours"])] = None,
    radius: float | None = None,
    viewpoint: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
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
    if k is not None and radius is not None:
        raise ClosefitError("-k and --radius clash. Give one.")
    try:
        eye = None if viewpoint is None else [float(part) for part in viewpoint.split(",")]
    except ValueError:
        raise ClosefitError(f"--viewpoint {viewpoint} is not of the form X,Y,Z.") from None
    as_cloud = out.lower().endswith((".las", ".laz", ".ply"))
    check_paths(files, *([None, out] if as_cloud else [out]))
    with reading.table(files) as table:
        if as_cloud:
            from closefit.views.clouds import check_cloud, write_cloud

            check_cloud(out, table)
        planes = cf.local_planes(
            table, 20 if k is None else k, radius, viewpoint=eye, **choice.of(table)
        )
        added = dict(zip(["nx", "ny", "nz"], planes.normals.T, strict=True))
        added |= {f"variance_{j}": values for j, values in enumerate(planes.variances.T, 1)}
        added |= {name: getattr(planes, name) for name in _FEATURES}
        added |= {"count": planes.counts.astype(np.uint32), "valid": planes.valid.astype(np.uint8)}
        if as_cloud:
            write_cloud(out, table, planes.columns, added)
            note(f"Wrote {counted(len(planes), 'point')} to {out}.")
        else:
            write_rows(
                out,
                table,
                planes.columns,
                lambda b: np.column_stack([b.floats(), *(v[b.index] for v in added.values())]),
                [*planes.columns, *added],
                labels_last=True,
            )
    if invalid := int(np.count_nonzero(~planes.valid)):
        note(f"No plane is defined at {counted(invalid, 'point')}; see the column valid.")
