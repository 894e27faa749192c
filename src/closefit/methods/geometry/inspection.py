"""The verdict on the form of some points: peak to valley, zone, blunder, and pass or fail."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from closefit import arguments
from closefit.sources import Block, Source
from closefit.types import Data, FilePath, Floats, Mask
from ..reporting import write_report
from .blunders import Blunder, find_blunder
from .coordinates import in_memory
from .views.summary import inspection_summary
from .zone import Datum, Zone, zone_like

if TYPE_CHECKING:
    from .shape import Shape


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    """How far some points are from a shape, and whether they pass. `Shape.inspect` gives it.

    Attributes:
        shape: The fit against which the points were judged.
        peak_to_valley: The width of the zone about that shape which holds the points.
        zone: The points' minimum zone, if one was asked for.
        blunder: A single point that spoils the fit, if there is one.
        tolerance: The tolerance, if one was given.
        out: The number of points that are beyond ± the tolerance, or 0 without one.

    Raises:
        ClosefitError: From `report`, if the path is that of a table or cannot be written.

    Examples:
        >>> points = "examples/pearson.csv"
        >>> found = cf.fit_line(points).inspect(points, tolerance=0.5, zone=True)
        >>> found.out, round(found.zone.width, 4), found.passes
        (0, 0.6708, False)
    """

    shape: "Shape"
    peak_to_valley: float
    zone: Zone | None
    blunder: Blunder | None
    tolerance: float | None
    out: int

    @property
    def passes(self) -> bool:
        """False if a point is beyond ± the tolerance, or if the zone is wider than that."""
        if self.tolerance is None:
            return True
        if self.zone is not None and self.zone.width > self.tolerance:
            return False
        return self.out == 0

    def report(self, path: FilePath, points: Data, *, weights: Data = None) -> None:
        """Writes the shape's HTML report, led by the verdict.

        Args:
            path: The file to write.
            points: The points that were inspected, for the charts.
            weights: Their weights, if they had any.
        """
        from .views.report import report

        contents = partial(report, self.shape, weights=weights, inspection=self)
        write_report(path, contents, points, weights, self.shape.notes)

    def __repr__(self) -> str:
        return inspection_summary(self).text()

    def _repr_html_(self) -> str:
        return inspection_summary(self).html()


def inspect_points(
    shape: "Shape",
    points: Source,
    *,
    tolerance: float | None,
    zone: bool,
    datum: Datum | None,
    blunder: bool,
) -> Inspection:
    """`Shape.inspect` for a source in the shape's columns."""
    if not points.traits.repeatable:
        points = in_memory(points)
    fitted = shape._without_outliers(points)
    peak_to_valley = shape.peak_to_valley(fitted)
    minimum_zone = None
    if zone or datum is not None:
        minimum_zone = zone_like(shape, fitted, datum)
    out = _count_beyond(shape, points, tolerance)
    culprit = None
    if blunder:
        culprit = find_blunder(shape, points, peak_to_valley)
    return Inspection(
        shape=shape,
        peak_to_valley=peak_to_valley,
        zone=minimum_zone,
        blunder=culprit,
        tolerance=tolerance,
        out=out,
    )


def is_beyond(deviations: Floats, tolerance: float) -> Mask:
    """Which deviations are larger than ± the tolerance."""
    return np.abs(deviations) > arguments.positive("tolerance", tolerance)


def _count_beyond(shape: "Shape", points: Source, tolerance: float | None) -> int:
    """How many points of weight above 0 are beyond ± the tolerance."""
    if tolerance is None:
        return 0

    def count(block: Block) -> int:
        deviations = shape._signed(block.without_zero_weights().dense())
        return int(is_beyond(deviations, tolerance).sum())

    return points.fold(count, int.__add__)
