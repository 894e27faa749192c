"""The summary of a `Scatter`."""

import numpy as np

from closefit.display.document import Document, Grid
from closefit.display.numbers import number
from closefit.methods.scatter import Scatter
from closefit.views.summaries.common import MOST_ROWS, describe, first_of, left_out, size


@describe.register
def _(scatter: Scatter) -> Document:
    names = scatter.columns[:MOST_ROWS]
    spreads = np.hypot.reduce(scatter.root[:, :MOST_ROWS], initial=0.0) / np.sqrt(scatter.n or 1)
    rows = [[name, number(scatter.mean[j], 10), number(spreads[j])] for j, name in enumerate(names)]
    caption = first_of("Columns", len(names), len(scatter.columns))
    return Document(
        f"Scatter of {size(scatter.n, len(scatter.columns))}",
        [*left_out(scatter.dropped), Grid(["", "mean", "RMS spread"], rows, caption)],
    )
