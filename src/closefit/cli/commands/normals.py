"""`closefit normals`."""

from typing import Annotated

import numpy as np
from cyclopts import Parameter

import closefit as cf
from closefit.arguments import not_both
from closefit.cli.choice import Choice
from closefit.cli.flags import Files, Missing, Out
from closefit.cli.reading import Reading
from closefit.cli.rows import write_rows
from closefit.cli.terminal import note
from closefit.errors import ClosefitError, counted
from closefit.files.paths import check_paths
from closefit.sources import Block
from closefit.types import Array, Floats

_FEATURES = ("linearity", "planarity", "sphericity", "surface_variation")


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
    as_cloud = out.lower().endswith((".las", ".laz", ".ply"))
    check_paths(files, *([None, out] if as_cloud else [out]))
    with reading.table(files) as table:
        if as_cloud:
            from closefit.files.clouds import check_cloud, write_cloud

            check_cloud(out, table)
        chosen = choice.of(table)
        planes = cf.local_planes(table, k, radius, viewpoint=eye, missing=missing, **chosen)
        added = _attributes(planes)

        def with_added(block: Block) -> Floats:
            return np.column_stack([block.floats(), *(v[block.index] for v in added.values())])

        if as_cloud:
            write_cloud(out, table, planes.columns, added)
            note(f"Wrote {counted(len(planes), 'point')} to {out}.")
        else:
            names = [*planes.columns, *added]
            write_rows(out, table, planes.columns, with_added, names, labels_last=True)
    if invalid := int(np.count_nonzero(~planes.valid)):
        note(f"No plane is defined at {counted(invalid, 'point')}; see the column valid.")


def _point(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise ClosefitError(f"--viewpoint {text} is not of the form X,Y,Z.") from None


def _attributes(planes: cf.Planes) -> dict[str, Array]:
    """The columns that are added to the cloud."""
    return {
        **dict(zip(["nx", "ny", "nz"], planes.normals.T, strict=True)),
        **{f"variance_{j}": values for j, values in enumerate(planes.variances.T, 1)},
        **{name: getattr(planes, name) for name in _FEATURES},
        "count": planes.counts.astype(np.uint32),
        "valid": planes.valid.astype(np.uint8),
    }
