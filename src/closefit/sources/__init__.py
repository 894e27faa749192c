"""Rows, wherever they live: `Source`, `Block`, and one adapter for each container."""

from .affine import Affine
from .arrays import ArraySource, as_numbers
from .block import Block, even_slices, rows_per_block, stack
from .columns import are_names, choose, match, names_in
from .outputs import RowOutput
from .pairing import check_same_order, label_texts, labels_in, with_labels
from .sampling import golden_sequence
from .schema import Schema, default_names
from .source import Derived, Held, RowFunction, Source, Traits, no_rows
from .values import host
from .weighting import UNWEIGHTED, Weighting

__all__ = [
    "UNWEIGHTED", "Affine", "ArraySource", "Block", "Derived", "Held", "RowFunction", "RowOutput",
    "Schema", "Source", "Traits", "Weighting", "are_names", "as_numbers", "check_same_order",
    "choose", "default_names", "even_slices", "golden_sequence", "host", "label_texts", "labels_in",
    "match", "names_in", "no_rows", "rows_per_block", "stack", "with_labels",
]  # fmt: skip
