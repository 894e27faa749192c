"""The chart of a cloud's planes."""

from typing import TYPE_CHECKING

import numpy as np

from closefit.display.axes import BARE, Frame
from closefit.display.looks import by_group
from closefit.display.plot import Plot
from closefit.display.style import Chart
from closefit.inputs import rows_for
from closefit.sources import Block, golden_sequence
from closefit.sources.pairing import require_one_per_row
from closefit.types import Data, Floats
from ....sample import sample

if TYPE_CHECKING:
    from ..segmentation import Segmentation

_OBLIQUE = np.array([[0.87, -0.25], [0.5, 0.43], [0, 0.87]])
"""Where east, north and up point on the page, seen from 30° above and 30° to one side."""


def segmentation_chart(found: "Segmentation", points: Data) -> Chart:
    rows = rows_for(points, found.columns)
    require_one_per_row(rows, len(found.labels), "labels")
    compass = found.planes[0].compass if found.planes else found.columns
    order = list(map(found.columns.index, compass))

    def figures(block: Block) -> Floats:
        places = block.floats()[:, order] @ _OBLIQUE
        return np.column_stack([golden_sequence(block.positions), places])  # none is extreme

    drawn = sample(rows, figures)
    _, x, y = drawn.figures.T
    groups = [None if i < 0 else f"plane {i}" for i in found.labels[drawn.block.positions]]
    count = f"{len(x):,} of {len(found.labels):,} points"
    plot = Plot("Planes", Frame.equal(BARE, x, y), "Seen from above and to one side", count)
    plot.points(x, y, by_group(groups, title=None, hover="Label"), opacity=0.8)
    return plot.chart()
