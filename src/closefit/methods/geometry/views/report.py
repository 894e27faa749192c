"""The report on a shape: its form, and how far the points are from it."""

from contextlib import suppress

import numpy as np

from closefit.display import Report, number
from closefit.display.numbers import digits_for
from closefit.errors import ClosefitError
from closefit.inputs import with_weights
from closefit.sources import Source
from ...robust import inliers_among
from ..blunders import blunder
from ..result import Flat
from ..rounds.result import Round
from ..shape import Shape
from ..zone import minimum_zone
from .drawing import Drawing
from .summary import form_sentences

_ZONE_ROWS = 10**6
"""A minimum zone holds its points in memory."""


def report(shape: Shape, rows: Source | None) -> Report:
    summary, rms = shape._summary(), number(shape.rms, 4)
    scatter = f"The points lie {rms} from the closest {shape.kind}, as a root mean square."
    if rows is None:
        return summary.report([], scatter)
    fitted, zone = with_weights(rows, inliers_among(rows, shape.inliers)), None
    if rows.count_rows(_ZONE_ROWS) < _ZONE_ROWS:
        with suppress(ClosefitError):  # it has no zone, or these points are too few
            zone = minimum_zone(
                fitted, shape=shape.kind, columns=fitted.columns, direction=shape._nominal
            )
    width, drawing = shape.peak_to_valley(fitted), Drawing.of(shape, rows)
    charts = drawing.all()
    has_two_bounds = shape._has_sides and shape.kind in ("line", "circle")
    if zone and has_two_bounds:
        charts.insert(0, zone.plot(fitted))
    findings = [*blunder(shape, rows, width), *_size(shape), *form_sentences(shape, width, zone)]
    return summary.report(charts, *findings, scatter, _positive_side(shape) + drawing.extremes())


def _size(shape: Shape) -> list[str]:
    if not isinstance(shape, Round):
        return []
    diameter = number(shape.diameter, digits_for(shape.diameter, shape.rms / 100, least=3))
    where = " at the middle of the points" * (shape.kind == "cone")
    error = f", with a standard error of {number(2 * shape.radius_error, 2)}"
    return [f"The diameter{where} is {diameter}{'' if np.isnan(shape.radius_error) else error}."]


def _positive_side(shape: Shape) -> str:
    if not isinstance(shape, Flat):
        return f"Deviations are positive outside the {shape.kind}. "
    if not shape._has_sides:
        return ""
    j = int(np.abs(shape.normal).argmax())
    side = "greater" if shape.normal[j] > 0 else "smaller"
    return f"Deviations are positive on the side of {side} {shape.columns[j]}. "
