"""The summaries of loadings that were rotated or resampled."""

from collections.abc import Iterable, Sequence

from closefit.display.document import Document, Grid
from closefit.display.numbers import fixed, interval, number, percent
from closefit.methods.pca.bootstrap import Bootstrap
from closefit.methods.pca.rotation import Rotation
from closefit.sources import default_names
from closefit.types import Floats
from closefit.views.summaries.common import MOST_COMPONENTS, MOST_ROWS, describe, first_of

_MOST_INTERVALS = 4


@describe.register
def _(rotation: Rotation) -> Document:
    loadings = rotation.loadings[:MOST_COMPONENTS].T
    cells = (list(map(fixed, of_column)) for of_column in loadings)
    variances = [number(variance, 4) for variance in rotation.variances[:MOST_COMPONENTS]]
    return Document("Varimax rotation", [_table(rotation.columns, "RC", cells, variances)])


@describe.register
def _(found: Bootstrap) -> Document:
    def intervals(bounds: Floats, digits: int) -> list[str]:
        return [interval(pair, digits) for pair in bounds[:_MOST_INTERVALS]]

    cells = (intervals(of_column, 3) for of_column in found.loadings.T)
    table = _table(found.columns, "PC", cells, intervals(found.variances.T, 4))
    return Document(f"{percent(found.level)} intervals from {found.resamples:,} resamples", [table])


def _table(
    columns: Sequence[str], prefix: str, cells: Iterable[list[str]], variances: list[str]
) -> Grid:
    rows = [[name, *row] for name, row in zip(columns[:MOST_ROWS], cells, strict=False)]
    header = ["", *default_names(len(variances), prefix)]
    caption = first_of("Loadings", len(rows), len(columns))
    return Grid(header, [*rows, ["(variance)", *variances]], caption)
