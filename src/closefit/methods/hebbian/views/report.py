"""The report on a learner."""

from typing import TYPE_CHECKING

import numpy as np

from closefit.display import Report
from closefit.sources import Derived, Source
from closefit.types import Data

if TYPE_CHECKING:
    from ..learner import NeuralPCA


def learner_report(learner: "NeuralPCA", rows: Source | None, color: Data, weights: Data) -> Report:
    model, lead = learner.model(), []
    if rows and (memory := learner.memory):
        last = model._read(rows).fold(
            lambda block: block.dense().complete().positions,
            lambda earlier, later: np.append(earlier, later)[-memory - 1 :],
        )
        if len(last) > memory:
            rows = Derived(rows, lambda block: block.take(block.positions >= last[-memory]))
            lead = [f"It forgets, so only its last {memory:,} rows are shown and judged."]
    report = model._report(rows, color, weights)
    report.findings[:0] = lead
    report.charts[:0] = [learner.plot()] if len(learner.curve) else []
    return report
