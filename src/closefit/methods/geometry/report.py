"""The report on a shape: its form, and how far the points are from it."""

from contextlib import suppress

from closefit.display import Report, number
from closefit.errors import ClosefitError
from closefit.inputs import with_weights
from closefit.sources import Source
from ..robust import inliers_among
from .shape import Shape
from .summary import form_sentences
from .zone import minimum_zone

_ZONE_ROWS = 10**6
"""A minimum zone holds its points in memory."""


def report(shape: Shape, rows: Source | None) -> Report:
    rms = number(shape.rms, 4)
    lead = f"The points lie {rms} from the closest {shape.kind}, as a root mean square."
    if rows is None:
        return shape._summary().report([], lead)
    fitted, zone = with_weights(rows, inliers_among(rows, shape.inliers)), None
    if rows.count_rows(_ZONE_ROWS) < _ZONE_ROWS:
        with suppress(ClosefitError):  # it has no zone, or these points are too few
            zone = minimum_zone(
                fitted, shape=shape.kind, columns=fitted.columns, direction=shape._nominal
            )
    form = form_sentences(shape, shape.peak_to_valley(fitted), zone)
    return shape._summary().report(shape.plot._all(rows), *form, lead, *shape.plot._extremes(rows))
