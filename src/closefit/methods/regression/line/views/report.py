"""The report on a straight line."""

from typing import TYPE_CHECKING, Any

from closefit.display.document import Report
from closefit.sources import Source, choose, labels_in, with_labels
from .charts import LineCharts
from .summary import summary

if TYPE_CHECKING:
    from ..result import StraightLine


def line_report(line: "StraightLine", rows: Source | None) -> Report:
    if rows is None:
        return summary(line).report([])
    errors = line.stated or ()
    at_hand = errors and all(isinstance(e, float) or e in rows.columns for e in errors)
    wanted = [*line.columns, line.response, *(errors if at_hand else [0.0] * 3)]
    names = list(dict.fromkeys(each for each in wanted if isinstance(each, str)))
    label = rows.schema.row_name
    block = with_labels(choose(rows, names), label).gather()
    values = dict[Any, Any](zip(names, block.floats().T, strict=True))
    columns = [values.get(each, each) for each in wanted]
    charts = LineCharts.of(line, columns, label and labels_in(block))
    report = summary(line).report(charts.all())
    if line.method != "york":  # its reader came for the verdict
        report.findings.insert(0, report.findings.pop())
    report.findings.append(charts.farthest())
    return report
