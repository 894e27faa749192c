"""The part of a report that says which rows are odd under the components, and why."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from closefit.display import Grid, first_of, number
from closefit.display.curves import by_column
from closefit.display.names import abridged
from closefit.display.style import Chart
from closefit.errors import counted, option
from closefit.inference.monitor import Monitor
from closefit.sources import Block, Source
from closefit.types import Floats
from ...monitoring.diagnosis import Diagnosis
from ...sample import Sample, rows_at

if TYPE_CHECKING:
    from ..result import PCA

ALPHA = 0.01  # the rate of false alarms, which is also the default of `diagnose`

# The first columns of `figures`.
_EXCESS = 0
_T2 = 1

_MOST_LISTED = 30  # odd rows in the table
_MOST_NAMED = 3  # odd rows in a sentence or a chart
_OWN_COMPONENT = 0.4  # a row with this share of a component's variance has largely made it
_EXTREME_SCORE = 4  # in standard deviations; one normal score in 16,000 is larger
_MANY_TIMES = 2  # odd rows may hide an equation if so many times too frequent, or too far out


def figures(monitor: Monitor, block: Block) -> Floats:
    """Each row's excess over its limits, its T² and Q, and the column that is most to blame."""
    found = Diagnosis.of(block, monitor)
    return np.column_stack([found.excess, found.t2, found.q, found.contributions.argmax(axis=1)])


def table(sample: Sample, columns: Sequence[str]) -> Grid:
    """The oddest rows, with their distances."""
    rows = []
    for i in sample.extremes(min(sample.beyond, _MOST_LISTED)):
        _, t2, q, blamed = sample.figures[i]
        rows.append([sample.names[i], columns[int(blamed)], number(t2, 4), number(q, 4)])
    caption = first_of("Odd rows", len(rows), sample.beyond)
    return Grid(["", "mostly because of", "T²", "Q"], rows, caption, words=2)


def finding(sample: Sample, model: "PCA") -> str:
    """How many rows are odd, beside how many chance would give, and which are the oddest."""
    if not sample.beyond:
        return f"No row is odd, at a false alarm rate of {ALPHA:.0%}."
    names = sample.names
    oddest = []
    for i in sample.extremes(min(sample.beyond, _MOST_NAMED)):
        excess, _, _, blamed = sample.figures[i]
        column = model.columns[int(blamed)]
        oddest.append(f"{names[i]}, for {column}, at {number(excess, 2)} times the limit")
    by_chance = ALPHA * sample.usable
    decimals = 0 if by_chance > 10 else 1
    text = (
        f"{counted(sample.beyond, 'row is', 'rows are')} odd, where chance would give "
        f"about {by_chance:,.{decimals}f}. The oddest: {'; '.join(oddest)}."
    )
    # A fitted row's T² over n is the sum of its shares in the components' variances.
    are_fitted = model.inliers is None and not model.learned and sample.usable == model.n
    shares = sample.figures[:, _T2] / model.n
    maker = int(shares.argmax())
    if are_fitted and shares[maker] >= _OWN_COMPONENT and sample.figures[maker, _EXCESS] > 1:
        text += f" One component is largely {names[maker]} alone: "
        text += f"correct it, or use {option('robust')}."
    return text


def may_hide_equations(sample: Sample) -> bool:
    """Whether the rows are odder than chance would make them."""
    are_many = sample.beyond > _MANY_TIMES * ALPHA * sample.usable
    return are_many or bool(sample.figures[:, _EXCESS].max() > _MANY_TIMES)


def residual_chart(sample: Sample, model: "PCA", rows: Source) -> Chart:
    """The oddest rows less the model, as curves along the columns.

    A component on which a row is extreme may be that row's own work, and would hide its fault. So
    it is left out of that row's model.
    """
    oddest = sorted(sample.extremes(min(sample.beyond, _MOST_NAMED)))
    block = rows_at(rows, sample.block.positions[oddest])
    scores = model._scores(block)
    ordinary = np.where(np.abs(scores * model.whitening) < _EXTREME_SCORE, scores, 0)
    residuals = block.floats() - model.mean - ordinary @ model.components * model.scale

    series = {abridged(sample.names[i]): row for i, row in zip(oddest, residuals, strict=True)}
    note = ""
    if (ordinary != scores).any():
        note = "The model here lacks any component on which the row is extreme"
    return by_column(model.columns, series, "Measured less modelled", "Where odd rows differ", note)
