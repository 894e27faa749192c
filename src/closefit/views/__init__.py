"""Results as text, HTML, JSON, charts and files. No mathematics."""

from closefit.views.archive import save
from closefit.views.summaries import describe


def as_text(result: object) -> str:
    """A result for a terminal."""
    return describe(result).text()


def as_html(result: object) -> str:
    """A result for a notebook."""
    return describe(result).html()


__all__ = ["as_html", "as_text", "describe", "save"]
