"""A few thousand rows to draw, from data of any size, with the most extreme among them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from closefit.display.style import short
from closefit.errors import ClosefitError
from closefit.sources import Block, Source
from closefit.sources.labels import labels_of
from closefit.sources.slices import golden_sequence
from closefit.types import Data, Floats, Indices

_AT_RANDOM = 2500
_EXTREME = 250


class Sample(NamedTuple):
    """Some rows' positions and figures. The first figure says how extreme a row is."""

    positions: Indices
    figures: Floats
    usable: int
    """The rows that had figures."""
    beyond: int
    """Those whose first figure is above 1."""
    rows: int

    def thinned(self) -> "Sample":
        """The most extreme rows, and those that come lowest in the golden-ratio sequence."""
        if len(self.positions) <= _AT_RANDOM + _EXTREME:
            return self
        draws = golden_sequence(self.positions)
        kept = np.union1d(
            np.argpartition(draws, _AT_RANDOM)[:_AT_RANDOM],
            np.argpartition(-self.figures[:, 0], _EXTREME)[:_EXTREME],
        )
        return self._replace(positions=self.positions[kept], figures=self.figures[kept])

    def plus(self, other: "Sample") -> "Sample":
        """The sample of both sets of rows."""
        positions = np.concatenate([self.positions, other.positions])
        figures = np.vstack([self.figures, other.figures])
        counts = self.usable + other.usable, self.beyond + other.beyond, self.rows + other.rows
        return Sample(positions, figures, *counts).thinned()

    @property
    def note(self) -> str:
        """Says so if not all rows are shown."""
        if (shown := len(self.positions)) == self.usable:
            return ""
        return f"{shown:,} of {self.usable:,} rows, sampled with the most extreme kept"

    def extremes(self, most: int) -> list[int]:
        """Where in the sample the most extreme rows are, the most extreme first."""
        return [int(i) for i in np.argsort(-self.figures[:, 0], kind="stable")[:most]]

    def names(self, source: Source, label: Data = None) -> list[str]:
        """What to call each row: its label, with its number from 1 unless labels are distinct."""
        label = next(iter(source.schema.labels), None) if label is None else label
        cells = [None] * len(self.positions) if label is None else self.labels(source, label)
        distinct = len(set(cells)) == len(cells)

        def name(row: int, cell: object) -> str:
            if cell is None:
                return f"row {row}"
            return short(cell, 40) if distinct else f"{short(cell, 40)} (row {row})"

        return list(map(name, self.positions + 1, cells))

    def labels(self, source: Source, label: Data) -> list[object]:
        """The sampled rows' cells in a column, or their entries in a sequence."""
        return labels_of(source, label, self.rows, self.positions)


def sample(source: Source, figures_of: Callable[[Block], Floats]) -> Sample:
    """One pass. Rows of weight 0, and those whose figures have a gap, are left out."""

    def of_block(block: Block) -> Sample:
        counted = block.without_zero_weights().dense()
        figures = figures_of(counted)
        usable = ~np.isnan(figures).any(axis=1)
        positions, figures = counted.positions[usable], figures[usable]
        beyond = int(np.count_nonzero(figures[:, 0] > 1))
        return Sample(positions, figures, len(figures), beyond, len(block)).thinned()

    drawn = source.fold(of_block, Sample.plus)
    if not drawn.usable:
        raise ClosefitError("no row can be drawn: all have gaps. Give complete rows.")
    return drawn
