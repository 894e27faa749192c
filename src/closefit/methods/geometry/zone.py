"""Minimum zones."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from closefit import arguments
from closefit.display import Document, Report
from closefit.engine import complete, orient, two_sum
from closefit.errors import ClosefitError, listing, option
from closefit.inputs import rows_for, with_weights
from closefit.runtime.blas import serial_blas
from closefit.sources import Source
from closefit.sources.source import Held
from closefit.types import Columns, Data, Floats, Missing
from ..reporting import Reporting
from .fit import checked_dim, flat_of, open_points
from .result import Flat
from .rounds.descent import factor_at
from .rounds.minimax import narrowest
from .rounds.result import PARAMETERS, Round
from .rounds.solving import solve
from .shape import Shape
from .thinnest import thinnest_cylinder, thinnest_direction
from .views.summary import zone_summary

if TYPE_CHECKING:
    from closefit.display.style import Chart

_NAMES = {
    "line": "Straightness",
    "plane": "Flatness",
    "circle": "Roundness",
    "sphere": "Sphericity",
    "cylinder": "Cylindricity",
    "cone": "Conicity",
    "parallel": "Parallelism",
    "perpendicular": "Perpendicularity",
}


@dataclass(frozen=True, repr=False, eq=False)
class Zone(Reporting, kind="Zone"):
    """The narrowest zone that holds all points.

    Attributes:
        width: The distance between two parallel planes or lines, or two concentric round shapes.
            For a line in space, a cylinder's diameter.
        flat: The middle of the zone, or a round one's centre or axis.
        least_squares_width: The peak-to-valley figure of the closest shape. Only a datum makes
            the zone wider than that.
        round: The middle of a round zone.
        held: "parallel" or "perpendicular", where the zone is held to a datum.
    """

    width: float
    flat: Flat
    least_squares_width: float
    round: Round | None = None
    held: str | None = None

    derived = ("name", "proven")

    @property
    def shape(self) -> Flat | Round:
        """The middle of the zone. Its `rms` is that of the points about it."""
        return self.round or self.flat

    @property
    def name(self) -> str:
        """What the width is called."""
        return _NAMES[self.held or self.shape.kind]

    @property
    def proven(self) -> bool:
        """Whether the search is exact. That for a round zone, or for a line in space, is local."""
        return not self.round and len(self.flat.normals) == 1

    @property
    def caveat(self) -> str:
        """A sentence to go with the width, if it is not `proven`."""
        return "" if self.proven else " The search is local, so this is not proven to be the least."

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        """Those of the shape."""
        return self.shape.notes

    def plot(self, points: Data) -> "Chart":
        """The chart of the points' deviations from the middle, with the extremes marked."""
        from .views.drawing import Drawing

        return Drawing.of(self.shape, points, self).form()

    def _summary(self) -> Document:
        return zone_summary(self)

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        return self._summary().report(
            [self.plot(rows_for(rows, self.shape.columns, weights))] if rows else []
        )


def minimum_zone(
    points: Data,
    dim: int | None = None,
    *,
    shape: str | None = None,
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
        perpendicular_to: The same, held square to it.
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
    width = len(source.columns)
    if width not in (2, 3):
        raise ClosefitError(
            f"a minimum zone needs 2 or 3 coordinates, not {listing(source.columns)}. "
            f"Choose them with {option('columns', '…')}."
        )
    arguments.not_both(dim=dim, shape=shape)
    datums = [each for each in (parallel_to, perpendicular_to) if each is not None]
    if datums[1:] or not all(isinstance(each, Shape) for each in datums):
        raise ClosefitError("a zone is held to one datum: a fitted plane, line or axis.")
    datum = parallel_to or perpendicular_to
    held = "parallel" if parallel_to else "perpendicular" if perpendicular_to else None
    if shape is not None:
        arguments.one_of("shape", shape, ["line", "plane", *PARAMETERS])
        dim = {"line": 1, "plane": width - 1}.get(shape)
    elif dim is None and not datum:
        raise ClosefitError(f"say which zone to find, as with {option('shape', 'plane')}.")
    if datum and (shape in PARAMETERS or dim not in (None, width - 1)):
        raise ClosefitError("only the zone of a face can be held to a datum. Fit a plane.")
    source = Held(source, source.gather())
    if shape in PARAMETERS:
        return _round_zone(source, shape, robust, direction)
    if not (dim := checked_dim(width - 1 if dim is None else dim, source)):
        raise ClosefitError("a point has no minimum zone. Fit a line or a plane.")
    fitted = flat_of(source, dim, robust)
    allowed = _normals_allowed(fitted, datum, bool(parallel_to)) if datum else None
    return replace(_flat_zone(with_weights(source, fitted.inliers), fitted, allowed), held=held)


def _round_zone(source: Source, kind: str, robust: bool, direction: ArrayLike | None) -> Zone:
    fitted, local, closest = solve(source, kind, robust, direction=direction)
    source = with_weights(source, fitted.inliers)
    with serial_blas():
        surface = narrowest(closest, local.points)
    found = local.result(surface, factor_at(surface, local.points, local.roots))
    middle = replace(found, inliers=fitted.inliers, farthest=fitted.farthest)
    upper = fitted.peak_to_valley(source)
    return Zone(min(middle.peak_to_valley(source), upper), middle._locus(), upper, middle)


def _normals_allowed(fitted: Flat, datum: Shape, parallel: bool) -> Floats:
    """Orthonormal rows that span the normals of the zones that are held to a datum."""
    if not (flat := fitted._beside(datum._locus(angular=True))).dim:
        raise ClosefitError(
            "a point has no direction. Give a plane, a line or an axis as the datum."
        )
    return flat.normals if parallel else flat.basis


def _flat_zone(source: Source, fitted: Flat, allowed: Floats | None) -> Zone:
    upper, dim, width = fitted.peak_to_valley(source), fitted.dim, len(fitted.columns)
    if allowed is None and fitted.rms <= 1e-15 * fitted.spreads[0]:
        return Zone(upper, fitted, upper)
    unit = fitted.rms if allowed is None else fitted.spreads[0]
    axes = np.vstack([fitted.basis, fitted.normals])
    held = source.gather().usable()
    local = held.minus(fitted.point, fitted.point_low) @ axes.T / unit
    spreads = np.maximum(fitted.spreads / unit, 1e-3)
    if dim == width - 1:
        normal = (
            thinnest_direction(local, spreads)
            if allowed is None
            else _thinnest_among(local, allowed @ axes.T)
        )
        heights = local @ normal
        size, middle = np.ptp(heights), normal * (heights.max() + heights.min()) / 2
        frame = np.vstack([complete(normal[None], width), normal])
    else:
        size, middle, direction = thinnest_cylinder(local, spreads)
        frame = np.vstack([direction, complete(direction[None], width)])
    point, low = two_sum(fitted.point, fitted.point_low + middle @ axes * unit)
    about = np.sqrt(np.average(np.square((local - middle) @ frame.T), 0, held.weights)) * unit
    frame = orient(frame @ axes)
    frame[-1] *= np.copysign(1.0, frame[-1] @ axes[-1])  # deviations keep their side
    flat = replace(
        fitted, point=point, point_low=low, basis=frame[:dim], normals=frame[dim:], spreads=about
    )
    return Zone(min(float(size * unit), upper if allowed is None else np.inf), flat, upper)


def _thinnest_among(points: Floats, normals: Floats) -> Floats:
    """The direction of least width in the span of one or two orthonormal rows."""
    _, sizes, turns = np.linalg.svd(points @ normals.T, full_matrices=False)
    axes: Floats = turns @ normals
    if len(axes) == 1 or sizes[1] < 1e-14 * sizes[0]:
        return axes[-1, :]
    found: Floats = thinnest_direction(points @ axes.T, sizes) @ axes
    return found
