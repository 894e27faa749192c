"""A weight for each row."""

from dataclasses import replace

import numpy as np

from closefit.errors import ClosefitError, check_columns
from closefit.sources.block import Block
from closefit.sources.opening import open_column
from closefit.sources.pairing import check_same_order, paired
from closefit.sources.source import Derived, Source
from closefit.types import Data


def with_weights(source: Source, weights: Data) -> Source:
    """The source weighted by an array, by the column so named, or by nothing for None."""
    if weights is None:
        return source
    if isinstance(weights, str):
        check_columns([weights], source.columns)
        at = [source.columns.index(weights)]
        return Derived(source, lambda block: _weigh_by(block, block.select(at)))
    check_same_order(source, weights)
    return paired(source, open_column(weights, "the weights"), "weights", _weigh_by)


def _weigh_by(block: Block, column: Block) -> Block:
    weights = column.dense().floats()[:, 0]
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        row = int(np.argmin(valid))
        raise ClosefitError(
            f"the weight of {block.place(row)} is {weights[row]:g}. "
            "Weights must be finite and not negative; 0 leaves a row out."
        )
    return replace(block, weights=weights)
