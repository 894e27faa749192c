"""Results as text, HTML, JSON, charts and files. No mathematics."""

from typing import Any

from closefit.views.archive import save
from closefit.views.summaries import describe


def as_text(result: object) -> str:
    """A result for a terminal."""
    return describe(result).text()


def as_html(result: object) -> str:
    """A result for a notebook."""
    return describe(result).html()


def charts_of(result: object) -> Any:
    """A result's chart methods. Altair is loaded only now."""
    from closefit.views import charts

    return charts.charts_of(result)


def write_report(*arguments: Any) -> None:
    """See `report.write_report`."""
    from closefit.views import report

    report.write_report(*arguments)


__all__ = ["as_html", "as_text", "charts_of", "describe", "save", "write_report"]
