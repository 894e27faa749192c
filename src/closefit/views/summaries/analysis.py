"""The summaries of what is read from a `PCA`: diagnoses, rotations and intervals."""

import numpy as np

from closefit.methods.pca.bootstrap import Bootstrap
from closefit.methods.pca.diagnosis import Diagnosis
from closefit.methods.pca.rotation import Rotation
from closefit.views.document import Document, Grid
from closefit.views.numbers import fixed, number, percent
from closefit.views.summaries.common import MOST_COMPONENTS, MOST_ROWS, describe, first_of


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
    table = Grid(
        ["row, from 0", "columns behind it", "T²", "Q"],
        rows,
        first_of("The oddest first", len(rows), len(odd)),
        2,
    )
    return Document(verdict(len(odd), len(found.t2), found), [table] if rows else [])


@describe.register
def _(rotation: Rotation) -> Document:
    loadings = rotation.loadings[:MOST_COMPONENTS]
    rows = [
        [name, *map(fixed, loadings[:, j])] for j, name in enumerate(rotation.columns[:MOST_ROWS])
    ]
    caption = first_of("Loadings", len(rows), len(rotation.columns))
    rows.append(["(variance)", *(number(v, 4) for v in rotation.variances[:MOST_COMPONENTS])])
    header = ["", *(f"RC{j + 1}" for j in range(len(loadings)))]
    return Document("Varimax rotation", [Grid(header, rows, caption)])


@describe.register
def _(found: Bootstrap) -> Document:
    lower, upper = found.loadings[:, :4]
    rows = [
        [
            name,
            *(
                f"{number(a, 3)} to {number(b, 3)}"
                for a, b in zip(lower[:, j], upper[:, j], strict=True)
            ),
        ]
        for j, name in enumerate(found.columns[:MOST_ROWS])
    ]
    caption = first_of("Loadings", len(rows), len(found.columns))
    rows.append(
        ["(variance)", *(f"{number(a, 4)} to {number(b, 4)}" for a, b in found.variances.T[:4])]
    )
    header = ["", *(f"PC{j + 1}" for j in range(len(lower)))]
    return Document(
        f"{percent(found.level)} intervals from {found.resamples:,} resamples",
        [Grid(header, rows, caption)],
    )
