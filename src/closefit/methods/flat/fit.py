"""Pearson's theorem: the closest flat passes through the mean, along the leading components."""

from dataclasses import replace

import numpy as np

from closefit.engine.memory import require_memory
from closefit.engine.routes import decompose
from closefit.engine.solvers import complete, orient
from closefit.engine.spectrum import TOLERANCE, Request, Spectrum
from closefit.errors import ClosefitError, counted
from closefit.methods import checks
from closefit.methods.flat.model import Flat, name_of_flat
from closefit.methods.robust import robust_rows
from closefit.sources import Source, open_rows
from closefit.types import Columns, Data, Floats


def closest_flat(source: Source, dim: int) -> Flat:
    """The flat of this dimension with the least sum of squared distances."""
    if (width := len(source.columns)) > 1024:
        require_memory(4 * width**2, f"the normals of a flat in {width:,} dimensions")
    spectrum = decompose(source, Request())
    centroid, axes = spectrum.centroid, orient(_all_axes(spectrum))
    spreads = np.zeros(len(axes))
    spreads[: len(spectrum.singular)] = spectrum.singular / np.sqrt(centroid.weight)

    blur = np.abs(axes) @ spectrum.storage_noise(source.grain) / np.sqrt(centroid.weight)
    if (spreads[:dim] <= blur[:dim]).any():
        raise _too_thin(int(np.count_nonzero(spreads > blur)), dim, spectrum)
    unique = dim == 0 or spreads[dim - 1] * (1 - TOLERANCE) - spreads[dim] > blur[dim - 1]
    return Flat(
        columns=source.columns,
        n=centroid.n,
        dropped=centroid.dropped,
        point=centroid.high,
        point_low=centroid.low,
        basis=axes[:dim],
        normals=axes[dim:],
        spreads=spreads,
        unique=bool(unique),
    )


def fit_flat(
    points: Data,
    dim: int,
    *,
    weights: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
    robust: bool = False,
) -> Flat:
    """Finds the flat closest to the points, by perpendicular distance.

    Args:
        points: n points of m coordinates.
        dim: 0 for a point, 1 for a line, up to m − 1 for a hyperplane.
        weights: One per point, or the name of a column. Weight 2 counts a point twice.
        columns: The coordinates to use, by name or position.
        exclude: Columns to leave out.
        missing: For a point with a gap: "drop" it, or raise an "error".
        robust: Fit only the points that lie on one flat, even if 40% do not.
    """
    source = checks.with_gap_rule(open_rows(points, columns, exclude, weights), missing)
    dim = checked_dim(dim, source)
    if not robust:
        return closest_flat(source, dim)
    source, inliers = robust_rows(source, dim, bounded=False)
    return replace(closest_flat(source, dim), inliers=inliers)


def fit_line(
    points: Data,
    *,
    weights: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
    robust: bool = False,
) -> Flat:
    """The closest line: `fit_flat` with `dim=1`."""
    return fit_flat(open_rows(points, columns, exclude, weights), 1, missing=missing, robust=robust)


def fit_plane(
    points: Data,
    *,
    weights: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
    robust: bool = False,
) -> Flat:
    """The closest plane or hyperplane: `fit_flat` with `dim=m-1`."""
    source = open_rows(points, columns, exclude, weights)
    return fit_flat(source, len(source.columns) - 1, missing=missing, robust=robust)


def checked_dim(dim: object, source: Source) -> int:
    """`dim`, if the source's space has flats of that dimension."""
    width = len(source.columns)
    return checks.whole_number("dim", dim, 0, width - 1, f" with {counted(width, 'column')}")


def _all_axes(spectrum: Spectrum) -> Floats:
    vectors = spectrum.vectors
    found, width = vectors.shape
    return vectors if found == width else np.vstack([vectors, complete(vectors, width)])


def _too_thin(rank: int, dim: int, spectrum: Spectrum) -> ClosefitError:
    width, rows = len(spectrum.lengths), spectrum.centroid.rows
    shapes = {0: "all in one place", 1: "collinear", 2: "coplanar"}
    shape = shapes.get(rank, f"within a flat of dimension {rank}")
    found = f"the {rows:,} points are {shape}" if rows > 1 else "there is only one point"
    return ClosefitError(
        f"cannot fit a {name_of_flat(dim, width)}: {found}, as far as their stored digits tell. "
        f"Fit a {name_of_flat(rank, width)}, or add points off it."
    )
