"""Documents, numbers, JSON, the builders of charts, and the page. It knows no result."""

from .document import Document, Equations, Grid, Part, Report
from .numbers import fixed, interval, number, percent, signed_sum, with_error
from .wording import MOST_ROWS, first_of, left_out, size

__all__ = [
    "MOST_ROWS", "Document", "Equations", "Grid", "Part", "Report", "first_of", "fixed", "interval",
    "left_out", "number", "percent", "signed_sum", "size", "with_error",
]  # fmt: skip
