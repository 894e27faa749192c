"""Minimum zones."""

from dataclasses import dataclass, replace

import numpy as np

from closefit.display import Document, Equations, number
from closefit.engine import complete, orient, two_sum
from closefit.errors import ClosefitError, counted, listing, option
from closefit.inputs import with_weights
from closefit.sources.source import Held
from closefit.types import Columns, Data
from ..result import Result
from .fit import checked_dim, flat_of, open_points
from .result import Flat
from .summary import equations, name_of_form, treatment
from .thinnest import thinnest_cylinder, thinnest_direction


@dataclass(frozen=True, repr=False, eq=False)
class Zone(Result, kind="Zone"):
    """The narrowest zone that holds all points.

    Attributes:
        width: The distance between two parallel planes or lines, or a cylinder's diameter.
        flat: The middle of the zone. Its `rms` is that of the points about it.
        least_squares_width: The peak-to-valley figure of the closest flat, which is never less.
    """

    width: float
    flat: Flat
    least_squares_width: float

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        """Those of the flat."""
        return self.flat.notes

    def _summary(self) -> Document:
        flat, width, upper = self.flat, number(self.width, 8), number(self.least_squares_width, 8)
        return Document(
            f"{name_of_form(flat)} of {counted(flat.n, 'point')} by minimum zone: {width}",
            [
                *treatment(flat),
                f"About the least-squares {flat.kind}, the zone is {upper} wide.",
                "The middle of the minimum zone:",
                Equations(equations(flat)),
            ],
        )


def minimum_zone(
    points: Data,
    dim: int,
    *,
    weights: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
    robust: bool = False,
) -> Zone:
    """Finds the flatness of a plane or the straightness of a line, as in ISO 1101.

    Args:
        points: n points of 2 or 3 coordinates. They are held in memory.
        dim: 1 for a line, 2 for a plane.
        weights: One per point, or the name of a column. The zone holds those above 0.
        robust: Hold only the points that `fit_flat` would keep, which `flat.inliers` marks.

    The other arguments mean what they do in `pca`.
    """
    source = open_points(points, columns, exclude, weights, missing)
    width = len(source.columns)
    if width not in (2, 3):
        raise ClosefitError(
            f"a minimum zone needs 2 or 3 coordinates, not {listing(source.columns)}. "
            f"Choose them with {option('columns', '…')}."
        )
    if not checked_dim(dim, source):
        raise ClosefitError("a point has no minimum zone. Fit a line or a plane.")
    source = Held(source, source.gather())
    fitted = flat_of(source, dim, robust)
    source = with_weights(source, fitted.inliers)
    upper = fitted.peak_to_valley(source)
    if fitted.rms <= 1e-15 * fitted.spreads[0]:
        return Zone(upper, fitted, upper)

    axes = np.vstack([fitted.basis, fitted.normals])
    held = source.gather().without_zero_weights().complete()
    local = held.minus(fitted.point, fitted.point_low) @ axes.T / fitted.rms
    spreads = np.maximum(fitted.spreads / fitted.rms, 1e-3)
    if dim == width - 1:
        normal = thinnest_direction(local, spreads)
        heights = local @ normal
        size, middle = np.ptp(heights), normal * (heights.max() + heights.min()) / 2
        frame = np.vstack([complete(normal[None], width), normal])
    else:
        size, middle, direction = thinnest_cylinder(local, spreads)
        frame = np.vstack([direction, complete(direction[None], width)])
    point, low = two_sum(fitted.point, fitted.point_low + middle @ axes * fitted.rms)
    about = np.sqrt(np.average(np.square((local - middle) @ frame.T), 0, held.weights)) * fitted.rms
    frame = orient(frame @ axes)
    flat = replace(
        fitted, point=point, point_low=low, basis=frame[:dim], normals=frame[dim:], spreads=about
    )
    return Zone(min(float(size * fitted.rms), upper), flat, upper)
