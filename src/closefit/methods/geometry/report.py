"""The report on a flat: how far the points are from it, and its form."""

from contextlib import suppress

from closefit.display import Report, number
from closefit.errors import ClosefitError
from closefit.inputs import with_weights
from closefit.sources import Source
from ..robust import inliers_among
from .result import Flat
from .summary import form_sentences, summary
from .zone import minimum_zone

_ZONE_ROWS = 10**6
"""A minimum zone holds its points in memory."""


def report(flat: Flat, rows: Source | None) -> Report:
    rms = number(flat.rms, 4)
    lead = f"The points lie {rms} from the closest {flat.kind}, as a root mean square."
    if rows is None:
        return summary(flat).report([], lead)
    charts = [flat.plot(rows), flat.plot.distances(rows)] if flat.dim else [flat.plot(rows)]
    fitted, zone = with_weights(rows, inliers_among(rows, flat.inliers)), None
    if flat.dim and len(flat.columns) <= 3 and rows.count_rows(_ZONE_ROWS) < _ZONE_ROWS:
        with suppress(ClosefitError):  # other points than those fitted may be too few
            zone = minimum_zone(fitted, flat.dim, columns=fitted.columns).width
    form = form_sentences(flat, flat.peak_to_valley(fitted), zone)
    return summary(flat).report(charts, lead, *form)
