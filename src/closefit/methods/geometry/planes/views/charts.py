"""The chart of a cloud's planes."""

import altair as alt
import numpy as np

from closefit.display import style
from closefit.display.style import Chart, chart, dots, finished, tips
from closefit.inputs import rows_for
from closefit.sources import Block, golden_sequence
from closefit.sources.pairing import require_one_per_row
from closefit.types import Data, Floats
from ....sample import sample
from ..segmentation import Segmentation


def segmentation_chart(found: Segmentation, points: Data) -> Chart:
    rows, count = rows_for(points, found.columns), len(found.labels)
    require_one_per_row(rows, count, "labels")
    order = list(map(found.columns.index, found.planes[0].compass)) if found.planes else [0, 1, 2]
    oblique = np.array([[0.87, -0.25], [0.5, 0.43], [0, 0.87]])

    def figures(block: Block) -> Floats:
        return np.column_stack(
            [golden_sequence(block.positions), block.floats()[:, order] @ oblique]
        )

    drawn = sample(rows, figures)
    (_, x, y), labels = drawn.figures.T, found.labels[drawn.block.positions].tolist()
    groups, colours = style.colouring([None if i < 0 else f"plane {i}" for i in labels], None)
    domains, width, height = style.equal_axes(x, y)
    bare = [alt.Scale(domain=domain, nice=False, zero=False) for domain in domains]
    layer = dots(chart(x=x, y=y, group=groups, name=groups), len(x), opacity=0.8).encode(
        x=alt.X("x:Q", scale=bare[0], axis=None),
        y=alt.Y("y:Q", scale=bare[1], axis=None),
        **colours,
        tooltip=tips(name="Label"),
    )
    notes = ["Seen from above and to one side", f"{len(x):,} of {count:,} points"]
    return finished([layer], "Planes", notes, width, height)
