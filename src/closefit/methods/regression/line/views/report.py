"""The report on a straight line."""

from typing import TYPE_CHECKING

import numpy as np

from closefit.display.document import Report
from closefit.sources import Source, choose, labels_in, with_labels
from .charts import LineCharts
from .summary import summary

if TYPE_CHECKING:
    from ..result import StraightLine

_NO_ERRORS = (0.0, 0.0, 0.0)


def line_report(line: "StraightLine", rows: Source | None) -> Report:
    if rows is None:
        return summary(line).report([])
    charts = _charts_of(line, rows)
    report = summary(line).report(charts.all())
    if line.method != "york":  # its reader came for the verdict, which the printout has last
        report.findings.insert(0, report.findings.pop())
    report.findings.append(charts.farthest())
    return report


def _charts_of(line: "StraightLine", rows: Source) -> LineCharts:
    """The charts of a table's points, with the stated errors if it has their columns."""
    errors = line.stated or _NO_ERRORS
    if any(isinstance(error, str) and error not in rows.columns for error in errors):
        errors = _NO_ERRORS
    wanted = [*line.columns, line.response, *errors]
    names = list(dict.fromkeys(each for each in wanted if isinstance(each, str)))

    label = rows.schema.row_name
    block = with_labels(choose(rows, names), label).gather()
    by_name = dict(zip(names, block.floats().T, strict=True))
    columns = [by_name[each] if isinstance(each, str) else np.array(each) for each in wanted]
    return LineCharts.of(line, columns, labels_in(block) if label else None)
