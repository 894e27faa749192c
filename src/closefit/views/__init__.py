"""Results as text, HTML, JSON, charts and files. No mathematics."""

import os
from typing import Any

from closefit.types import Data
from closefit.views.archive import save
from closefit.views.summaries import describe

__all__ = ["charts_of", "describe", "save", "write_report"]


def charts_of(result: object) -> Any:
    """A result's chart methods. Altair is loaded only now."""
    from closefit.views import charts

    return charts.charts_of(result)


def write_report(
    result: object, path: str | os.PathLike[str], data: Data, color: Data, weights: Data
) -> None:
    """The same for `report.write_report`."""
    from closefit.views import report

    report.write_report(result, path, data, color, weights)
