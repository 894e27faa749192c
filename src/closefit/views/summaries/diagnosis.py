"""The summary of a `Diagnosis`."""

import numpy as np

from closefit.display.document import Document, Grid
from closefit.display.numbers import number
from closefit.methods.pca.diagnosis import Diagnosis
from closefit.views.summaries.common import MOST_ROWS, describe, first_of


def blame(shares: dict[str, float]) -> str:
    """The columns behind an odd row."""
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items())


def verdict(odd: int, rows: int, found: Diagnosis) -> str:
    """How many rows are out, and by which limits."""
    return (
        f"{odd:,} of {rows:,} rows are out (T² above {number(found.t2_limit, 4)} or Q above "
        f"{number(found.q_limit, 4)}), at a false alarm rate of {number(100 * found.alpha)}%."
    )


@describe.register
def _(found: Diagnosis) -> Document:
    odd = np.flatnonzero(found.outliers)
    worst = odd[np.argsort(-found.excess[odd], kind="stable")][: MOST_ROWS // 2]
    rows = [
        [str(i), blame(found.blamed(i)), number(found.t2[i], 4), number(found.q[i], 4)]
        for i in worst
    ]
    caption = first_of("The oddest first", len(rows), len(odd))
    table = Grid(["row, from 0", "columns behind it", "T²", "Q"], rows, caption, words=2)
    return Document(verdict(len(odd), len(found.t2), found), [table] if rows else [])
