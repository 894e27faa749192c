"""Results as text, HTML, JSON, charts and files. No mathematics."""

from typing import Any

from closefit.types import Data, FilePath
from closefit.views.summaries.common import describe

__all__ = ["charts_of", "describe", "write_report"]


def charts_of(result: object) -> Any:
    """A result's chart methods. Altair is loaded only now."""
    from closefit.views import charts

    return charts.charts_of(result)


def write_report(result: object, path: FilePath, data: Data, color: Data, weights: Data) -> None:
    """The same for `report.write_report`."""
    from closefit.views import report

    report.write_report(result, path, data, color, weights)
