"""The calls that fit a flat. The mathematics is in `pearson.py`."""

from numpy.typing import ArrayLike

from closefit.sources import Source
from closefit.types import Columns, Data, Missing
from ..robust import robust_rows
from .compass import Axes, oriented
from .coordinates import checked_dim, open_points
from .result import Flat, closest_flat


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
    source = open_points(points, columns, exclude, weights, missing, sigma=sigma)
    return flat_of(source, dim, robust=robust, stated=sigma is not None)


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
    source = open_points(points, columns, exclude, weights, missing, sigma=sigma)
    return flat_of(source, 1, robust=robust, stated=sigma is not None)


def fit_plane(
    points: Data,
    *,
    weights: Data = None,
    sigma: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
    robust: bool = False,
    axes: Axes | None = None,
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
    source = open_points(points, columns, exclude, weights, missing, sigma=sigma, for_plane=True)
    dim = len(source.columns) - 1
    return flat_of(source, dim, robust=robust, stated=sigma is not None, axes=axes, toward=toward)


def flat_of(
    source: Source,
    dim: int,
    *,
    robust: bool,
    stated: bool = False,
    axes: Axes | None = None,
    toward: ArrayLike | None = None,
) -> Flat:
    """`fit_flat` for a source of coordinates, whose weights are 1/σ² if errors were `stated`."""
    dim = checked_dim(dim, source)
    if robust:
        kept = robust_rows(source, dim, bounded=False)
        flat = closest_flat(kept.source, dim)._with_inliers(kept.mask, kept.source.gather())
    else:
        flat = closest_flat(source, dim, stated)
    return oriented(flat, source.schema, axes, toward)
