"""The call that finds a minimum zone."""

from typing import Literal, TypeAlias, get_args

from numpy.typing import ArrayLike

from closefit import arguments
from closefit.errors import ClosefitError, option
from closefit.inputs import with_weights
from closefit.types import Columns, Data, Missing
from .coordinates import checked_dim, in_memory, open_points
from .fit import flat_of
from .rounds.result import closest_round
from .rounds.surfaces import RoundKind, is_round_kind
from .shape import Shape, datum_of
from .zone import Zone, flat_zone, not_a_face, point_has_no_zone, require_2_or_3_columns, round_zone

ZoneShape: TypeAlias = Literal["line", "plane", RoundKind]


def minimum_zone(
    points: Data,
    dim: int | None = None,
    *,
    shape: ZoneShape | None = None,
    parallel_to: Shape | None = None,
    perpendicular_to: Shape | None = None,
    direction: ArrayLike | None = None,
    weights: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
    robust: bool = False,
) -> Zone:
    """Finds flatness, straightness, roundness and their kin, as in ISO 1101.

    Args:
        points: n points of 2 or 3 coordinates. They are held in memory.
        dim: 1 for a line, 2 for a plane.
        shape: Instead of `dim`: "line", "plane", "circle", "sphere", "cylinder" or "cone".
        parallel_to: A fitted datum, to which the zone of a face is held parallel.
        perpendicular_to: A fitted datum, to which the zone of a face is held square.
        direction: As in `fit_cylinder`.
        weights: One per point, or the name of a column. The zone holds those above 0.
        robust: Hold only the points that `fit_flat` would keep, which `shape.inliers` marks.

    The other arguments mean what they do in `pca`.

    Returns:
        The zone, its width and whether that is proven least.

    Raises:
        ClosefitError: If the points do not determine the shape, or it has no zone.

    Examples:
        >>> round(cf.minimum_zone([[0, 0], [5, 1], [10, 0]], 1).width, 6)
        1.0
    """
    source = open_points(points, columns, exclude, weights, missing)
    require_2_or_3_columns(source)
    arguments.not_both(dim=dim, shape=shape)
    datum = datum_of(parallel_to, perpendicular_to)
    if shape is not None:
        arguments.one_of("shape", shape, get_args(ZoneShape))
    elif dim is None and datum is None:
        raise ClosefitError(f"say which zone to find, as with {option('shape', 'plane')}.")

    if is_round_kind(shape):
        if datum is not None:
            raise not_a_face()
        source = in_memory(source)
        fitted, solution = closest_round(source, shape, robust=robust, direction=direction)
        return round_zone(with_weights(source, fitted.inliers), fitted, solution)

    face_dim = len(source.columns) - 1
    if dim is None:
        dim = 1 if shape == "line" else face_dim
    if datum is not None and dim != face_dim:
        raise not_a_face()
    if checked_dim(dim, source) == 0:
        raise point_has_no_zone()
    source = in_memory(source)
    flat = flat_of(source, dim, robust=robust)
    return flat_zone(with_weights(source, flat.inliers), flat, datum)
