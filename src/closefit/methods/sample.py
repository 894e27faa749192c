"""A few thousand rows to draw, from data of any size, with the most extreme among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from closefit.display.style import distinct
from closefit.errors import ClosefitError
from closefit.sources import Block, Source, labels_in, stack, with_labels
from closefit.sources.sampling import sample_with_extremes
from closefit.types import Data, Floats, Indices

_AT_RANDOM = 2500
_EXTREME = 250

Figures = Callable[[Block], Floats]
"""Gives a row of figures for each of a block's. The first says how extreme that row is."""


@dataclass(frozen=True)
class Sample:
    """Some rows' figures, as the values of a block that has their positions and labels."""

    block: Block
    usable: int
    """The rows that had figures."""
    beyond: int
    """Those whose first figure is above 1."""
    rows: int

    @classmethod
    def of(cls, block: Block, figures_of: Figures) -> "Sample":
        """Rows of weight 0, and those whose figures have a gap, are left out."""
        counted = block.without_zero_weights().dense()
        figures = Block(figures_of(counted), (), counted.numbers, labels=counted.labels)
        usable = figures.take(~np.isnan(figures.values).any(axis=1))
        beyond = int(np.count_nonzero(usable.values[:, 0] > 1))
        return cls(_thinned(usable), len(usable), beyond, len(block))

    def __add__(self, other: "Sample") -> "Sample":
        counts = self.usable + other.usable, self.beyond + other.beyond, self.rows + other.rows
        return Sample(_thinned(stack([self.block, other.block])), *counts)

    @property
    def figures(self) -> Floats:
        if not self.usable:
            raise ClosefitError("no row can be drawn: all have gaps. Give complete rows.")
        return np.asarray(self.block.values)

    @property
    def note(self) -> str:
        """Says so if not all rows are shown."""
        if (shown := len(self.block)) == self.usable:
            return ""
        return f"{shown:,} of {self.usable:,} rows, sampled with the most extreme kept"

    def extremes(self, most: int) -> list[int]:
        """Where in the sample the most extreme rows are, the most extreme first."""
        return [int(i) for i in np.argsort(-self.figures[:, 0], kind="stable")[:most]]

    def names(self) -> list[str]:
        """What to call each row: its label, with its number from 1 unless labels are distinct."""
        cells = labels_in(self.block)
        unique = list(dict.fromkeys(cells))
        shown = dict(zip(unique, distinct(unique, 40), strict=True))

        def name(row: int, cell: object) -> str:
            if cell is None:
                return f"row {row}"
            return shown[cell] if len(unique) == len(cells) else f"{shown[cell]} (row {row})"

        return list(map(name, self.block.positions + 1, cells))


def sample(source: Source, figures_of: Figures, label: Data = None, *others: Data) -> Sample:
    """One pass. Rows are named by `label`, or else by an id or the first label."""
    label = source.schema.row_name if label is None else label
    of_block = partial(Sample.of, figures_of=figures_of)
    return with_labels(source, label, *others).fold(of_block, Sample.__add__)


def _thinned(block: Block) -> Block:
    """The most extreme rows, both ends of the second figure, and some by the golden ratio."""
    if len(block) <= _AT_RANDOM + _EXTREME:
        return block
    first, second = block.values.T[:2]
    sizes = np.column_stack([first, second, -second])
    return sample_with_extremes(block, _AT_RANDOM, sizes, [_EXTREME, 1, 1])


def rows_at(source: Source, positions: Indices) -> Block:
    """Some rows, in the order of the source."""
    return source.fold(
        lambda block: block.take(np.isin(block.positions, positions)).dense(),
        lambda first, second: stack([first, second]),
    )
