"""The report on a learner."""

from typing import TYPE_CHECKING

import numpy as np

from closefit.display import Report
from closefit.sources import Derived, Source
from closefit.types import Data

if TYPE_CHECKING:
    from ..learner import NeuralPCA


def learner_report(learner: "NeuralPCA", rows: Source | None, color: Data, weights: Data) -> Report:
    """The report on its components, led by its learning curve."""
    model = learner.model()
    lead = []
    if rows is not None and learner.memory:
        start = _start_of_last(model._read(rows), learner.memory)
        if start is not None:
            rows = Derived(rows, lambda block: block.take(block.positions >= start))
            lead = [f"It forgets, so only its last {learner.memory:,} rows are shown and judged."]
    report = model._report(rows, color, weights)
    report.findings[:0] = lead
    if len(learner.curve):
        report.charts.insert(0, learner.plot())
    return report


def _start_of_last(rows: Source, count: int) -> int | None:
    """The position of the first of the last `count` complete rows, or None if there are no more."""
    positions = rows.fold(
        lambda block: block.dense().complete().positions,
        lambda earlier, later: np.append(earlier, later)[-count - 1 :],
    )
    return int(positions[-count]) if len(positions) > count else None
