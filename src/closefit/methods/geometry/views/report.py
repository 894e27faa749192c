"""The report on a shape: its form, and how far the points are from it."""

import math
from typing import TYPE_CHECKING

import numpy as np

from closefit.display import Report, number
from closefit.display.numbers import digits_for
from closefit.errors import ClosefitError
from closefit.inputs import rows_for
from closefit.sources import Source, Weighting
from ..zone import Zone, zone_like
from .drawing import CURVES, Drawing
from .summary import blunder_sentences, form_sentences, is_round, verdict_sentences

if TYPE_CHECKING:
    from ..inspection import Inspection
    from ..shape import Shape

_ZONE_ROWS = 10**6  # a zone holds its points in memory, so a report on more goes without one


def report(
    shape: "Shape", rows: Source | None, weights: Weighting, inspection: "Inspection | None" = None
) -> Report:
    """The report on a shape. It inspects the rows, unless their `inspection` is given."""
    if rows is None:
        page = shape._summary().report([], _scatter_sentence(shape))
    else:
        points = rows_for(rows, shape.columns, weights)
        page = _report_with_points(points, inspection or shape.inspect(points))
    if inspection is not None:
        page.findings[:0] = verdict_sentences(inspection)
        if inspection.zone is not None and inspection.zone.held:
            page.extend(inspection.zone._summary().addendum())
    return page


def _report_with_points(points: Source, inspection: "Inspection") -> Report:
    shape = inspection.shape
    fitted = shape._without_outliers(points)
    zone = _zone_without_datum(fitted, inspection)
    drawing = Drawing(shape, points)
    charts = []
    if zone is not None and shape._has_sides and shape.kind in CURVES:
        charts.append(zone.plot(fitted))
    if shape.kind != "point":
        charts.append(drawing.form())
    if shape.kind == "line":
        charts.append(drawing.line())
    return shape._summary().report(
        [*charts, drawing.distances()],
        *blunder_sentences(inspection),
        *_diameter_sentences(shape),
        *form_sentences(inspection, zone),
        _scatter_sentence(shape),
        _positive_side(shape) + drawing.extremes(),
    )


def _zone_without_datum(points: Source, inspection: "Inspection") -> Zone | None:
    """The points' flatness, roundness or the like, which the inspection may have found."""
    if points.count_rows(_ZONE_ROWS) >= _ZONE_ROWS:
        return None
    if inspection.zone is not None and not inspection.zone.held:
        return inspection.zone
    try:
        return zone_like(inspection.shape, points)
    except ClosefitError:  # the shape has no zone, or these points are too few
        return None


def _scatter_sentence(shape: "Shape") -> str:
    rms = number(shape.rms, 4)
    return f"The points lie {rms} from the closest {shape.kind}, as a root mean square."


def _diameter_sentences(shape: "Shape") -> list[str]:
    if not is_round(shape):
        return []
    subject = "The diameter"
    if shape.kind == "cone":
        subject += " at the middle of the points"
    diameter = number(shape.diameter, digits_for(shape.diameter, shape.rms / 100, least=3))
    if math.isnan(shape.radius_error):
        return [f"{subject} is {diameter}."]
    error = number(2 * shape.radius_error, 2)
    return [f"{subject} is {diameter}, with a standard error of {error}."]


def _positive_side(shape: "Shape") -> str:
    if is_round(shape):
        return f"Deviations are positive outside the {shape.kind}. "
    if not shape._has_sides:
        return ""
    normal = shape._locus().normal
    steepest = int(np.abs(normal).argmax())
    side = "greater" if normal[steepest] > 0 else "smaller"
    return f"Deviations are positive on the side of {side} {shape.columns[steepest]}. "
