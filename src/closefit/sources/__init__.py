"""Rows, wherever they live: `Source`, `Block`, and one adapter for each container."""

from closefit.sources.block import Block, host
from closefit.sources.columns import choose, match, names_in
from closefit.sources.source import Derived, Source, default_names, no_rows

__all__ = [
    "Block",
    "Derived",
    "Source",
    "choose",
    "default_names",
    "host",
    "match",
    "names_in",
    "no_rows",
]
