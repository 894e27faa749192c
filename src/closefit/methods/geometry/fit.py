"""Pearson's theorem: the closest flat passes through the mean, along the leading components."""

import math
import re
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from closefit import arguments
from closefit.engine import Request, Spectrum, complete, decompose, orient
from closefit.engine.spectrum import TOLERANCE
from closefit.errors import ClosefitError, counted, listing, option, warn
from closefit.inputs import open_rows, open_source
from closefit.runtime.memory import require_memory
from closefit.sources import Schema, Source
from closefit.sources.roles import COUNTER, ID
from closefit.types import Columns, Data, Floats, Missing
from ..robust import robust_rows
from .compass import WALL, chosen_compass, position
from .result import Flat, name_of_flat

_COORDINATE = re.compile(r"(?i)([xyz]|east(ing)?|north(ing)?|elev(ation)?|height)([ _]?[(\[].*)?")


def closest_flat(source: Source, dim: int, stated: bool = False) -> Flat:
    """The flat with the least sum of squared distances. `stated` weights are 1/σ²."""
    spectrum = _whole_spectrum(source)
    centroid, axes = spectrum.centroid, orient(spectrum.vectors)
    centroid = replace(centroid, relative=True) if stated else centroid
    return Flat(
        columns=source.columns,
        n=centroid.n,
        dropped=centroid.dropped,
        point=centroid.high,
        point_low=centroid.low,
        basis=axes[:dim],
        normals=axes[dim:],
        spreads=spectrum.singular / math.sqrt(centroid.weight),
        unique=_is_unique(spectrum, dim, source.schema.epsilon),
        sigma=centroid.mean_weight**-0.5 if stated else None,
        notes=source.schema.notes(),
    )


def fit_flat(
    points: Data,
    dim: int,
    *,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
    robust: bool = False,
) -> Flat:
    """Finds the flat closest to the points, by perpendicular distance (Pearson, 1901).

    Args:
        points: n points of m coordinates.
        dim: 0 for a point, 1 for a line, up to m − 1 for a hyperplane.
        sigma: Instead of `weights`: each point's standard deviation, as a number, one per point
            or the name of a column. Standard errors rest on it, unless the scatter refutes it.
        robust: Fit only the points that lie on one flat, even if 40% do not. Where a room or a
            roof has several faces, it takes one.

    The other arguments mean what they do in `pca`.

    Returns:
        The flat, with its uncertainty.

    Raises:
        ClosefitError: If the points are too few, or span fewer than `dim` dimensions.

    Examples:
        >>> cf.fit_flat([[0, 0, 1], [2, 0, 1], [0, 2, 1], [2, 2, 1]], 2).point
        array([1., 1., 1.])
    """
    source = open_points(points, columns, exclude, weights, missing, sigma)
    return flat_of(source, dim, robust, sigma is not None)


def fit_line(
    points: Data,
    *,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
    robust: bool = False,
) -> Flat:
    """The closest line: `fit_flat` with `dim=1`.

    Returns:
        The line, with its uncertainty.

    Raises:
        ClosefitError: If the points all coincide.

    Examples:
        >>> cf.fit_line("examples/pearson.csv").direction.round(4)
        array([ 0.8779, -0.4789])
    """
    source = open_points(points, columns, exclude, weights, missing, sigma)
    return flat_of(source, 1, robust, sigma is not None)


def fit_plane(
    points: Data,
    *,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
    robust: bool = False,
    axes: str | None = None,
    toward: ArrayLike | None = None,
) -> Flat:
    """The closest plane or hyperplane: `fit_flat` with `dim=m-1`.

    Args:
        axes: What the three columns are, such as "NEU" for north, east and up.
        toward: A point on the side where deviations are to be positive. By default, that is above.

    Returns:
        The plane, with its uncertainty.

    Raises:
        ClosefitError: If the points are too few, or on a line.

    Examples:
        >>> round(cf.fit_plane([[0, 0, 0], [4, 0, 1], [0, 4, 0], [4, 4, 1]]).slope, 6)
        0.25
    """
    source = open_points(points, columns, exclude, weights, missing, sigma, plane=True)
    return flat_of(source, len(source.columns) - 1, robust, sigma is not None, axes, toward)


def flat_of(
    source: Source,
    dim: int,
    robust: bool,
    stated: bool = False,
    axes: str | None = None,
    toward: ArrayLike | None = None,
) -> Flat:
    """`fit_flat` for rows that have been chosen."""
    dim = checked_dim(dim, source)
    if not robust:
        return oriented(closest_flat(source, dim, stated), source.schema, axes, toward)
    kept = robust_rows(source, dim, bounded=False)
    flat = oriented(closest_flat(kept.source, dim), source.schema, axes, toward)
    distances = flat._distances(kept.source.gather().take(~kept.mask))
    return replace(flat, inliers=kept.mask, farthest=float(np.fmax.reduce(distances, initial=0.0)))


def oriented(flat: Flat, schema: Schema, axes: str | None, toward: ArrayLike | None) -> Flat:
    """A plane with its compass, and with its normal up or toward a point."""
    side = 1.0
    if (flat.dim, len(flat.columns)) == (2, 3) or axes is not None:
        compass, known = chosen_compass(schema, axes)
        rise = flat.normal[flat.columns.index(compass[2])]
        flat, side = replace(flat, axes=compass, has_north=known), rise if abs(rise) > WALL else 1.0
    if toward is not None:
        side = float(flat.normal @ (position(toward, len(flat.columns), "toward") - flat.point))
        if abs(side) <= flat.rms:
            raise ClosefitError(f"{option('toward', '…')} is in the plane. Give a point off it.")
    return replace(flat, normals=0.0 - flat.normals) if side < 0 else flat


def checked_dim(dim: object, source: Source) -> int:
    """`dim`, if the source's space has flats of that dimension."""
    width = len(source.columns)
    return arguments.whole_number("dim", dim, 0, width - 1, f" with {counted(width, 'column')}")


def _whole_spectrum(source: Source) -> Spectrum:
    """The spectrum with an axis for every dimension, also where the points are fewer."""
    width = len(source.columns)
    require_memory(4 * width**2, f"the normals of a flat in {width:,} dimensions")
    spectrum = decompose(source, Request())
    if len(spectrum.vectors) == width:
        return spectrum
    vectors = np.vstack([spectrum.vectors, complete(spectrum.vectors, width)])
    singular = np.pad(spectrum.singular, (0, width - len(spectrum.singular)))
    return replace(spectrum, vectors=vectors, singular=singular)


def _is_unique(spectrum: Spectrum, dim: int, epsilon: Floats) -> bool:
    """Whether the flat's last spread exceeds the next. One that is only rounding is refused."""
    singular, noise = spectrum.singular, np.abs(spectrum.vectors) @ spectrum.storage_noise(epsilon)
    if (singular[:dim] <= noise[:dim]).any():
        raise _too_thin(int(np.count_nonzero(singular > noise)), dim, spectrum)
    return not dim or bool(singular[dim - 1] * (1 - TOLERANCE) - singular[dim] > noise[dim - 1])


def _too_thin(rank: int, dim: int, spectrum: Spectrum) -> ClosefitError:
    width, rows = len(spectrum.norms), spectrum.centroid.rows
    shapes = {0: "all in one place", 1: "collinear", 2: "coplanar"}
    shape = shapes.get(rank, f"within a flat of dimension {rank}")
    found = f"the {rows:,} points are {shape}" if rows > 1 else "there is only one point"
    return ClosefitError(
        f"cannot fit a {name_of_flat(dim, width)}: {found}, as far as their stored digits tell. "
        f"Fit a {name_of_flat(rank, width)}, or add points off it."
    )


def open_points(
    points: Data,
    columns: Columns,
    exclude: Columns,
    weights: Data,
    missing: Missing,
    sigma: Data = None,
    plane: bool = False,
    least: int = 2,
) -> Source:
    """The coordinates. They are not guessed where the file gives too little to go by."""
    table = open_source(points)
    source = open_rows(table, columns, exclude, weights, missing, least=least, sigma=sigma)
    names, schema = source.columns, table.schema
    if columns is not None or exclude is not None:
        return source
    if len(names) > 3 and schema.may_have_codes and not schema.named:
        raise ClosefitError(
            f"the file has {len(names)} columns of numbers and no names, so some may be point "
            "numbers, codes or intensities. Name the coordinates, as with "
            + " or ".join(option("columns", f"{names[j]}:{names[j + 2]}") for j in (0, 1))
            + "."
        )
    if named := by_coordinate_names(source):
        return named
    axes = list(filter(_COORDINATE.fullmatch, names))
    counters = [name for name, why in source.schema.guessed.items() if why in (COUNTER, ID)]
    if plane and len(names) == 2 and counters and len(axes) < 2:
        raise ClosefitError(
            f'"{counters[0]}" may be a point number or a coordinate. Say which '
            f"with {option('exclude', counters[0])} or {option('columns', '…')}."
        )
    return source


def by_coordinate_names(source: Source) -> Source | None:
    """The three columns that are named as coordinates, if there are others that are none."""
    names = source.columns
    axes = [name for name in names if _COORDINATE.fullmatch(name)]
    others = [name for name in names if name not in axes]
    if len(axes) != 3 or {"t", "u", "v", "w"}.issuperset(map(str.lower, others)):
        return None
    warn(f"Not fitted, as no coordinate: {listing(others)}. Use {option('columns', '…')}.")
    chosen = source.select(list(map(names.index, axes)))
    left_out = dict.fromkeys(others, "no coordinate")
    chosen.schema = replace(chosen.schema, guessed={**chosen.schema.guessed, **left_out})
    return chosen
