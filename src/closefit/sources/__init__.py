"""Turns whatever the user holds into a `Source`: column names, and blocks of rows to fold over."""

from closefit.sources.block import Block
from closefit.sources.opening import open_source
from closefit.sources.rows import apply_to_rows, open_rows, rows_for
from closefit.sources.source import Derived, Source

__all__ = ["Block", "Derived", "Source", "apply_to_rows", "open_rows", "open_source", "rows_for"]
