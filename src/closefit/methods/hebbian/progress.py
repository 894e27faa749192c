"""A layer in training: its schedule of checkpoints, its learning curve and its error."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from closefit.engine import Spectrum, nonzero, symmetric_svd
from closefit.engine.krylov.operator import GramOperator
from closefit.engine.vectors import largest_angle
from closefit.errors import ClosefitError, option, too_large_to_square
from closefit.saving.records import Saved
from closefit.types import Floats
from .layer import Layer, Schedule
from .sketch import Sketch

_LONGEST_CURVE = 1000


@dataclass
class Progress(Saved, kind="Progress"):
    """Checkpoints fall on fixed row counts, so how the stream is cut changes nothing.

    Attributes:
        layer: The neurons.
        checkpoint: The row count at which the frame moves next.
        snapshots: (2, k, m) The components at two earlier times, which the error is told from.
        snapshot_due: The row count at which the older of them is replaced.
        curve: Rows seen, share of the variance captured and estimated error, per checkpoint.
        sketch: Of all rows, for a learner that is not meant to forget.
    """

    layer: Layer
    checkpoint: int
    snapshots: Floats
    snapshot_due: int
    curve: Floats
    sketch: Sketch | None = None

    @classmethod
    def of(cls, layer: Layer, k: int, sketch: Sketch | None) -> Self:
        snapshots = np.zeros((2, k, layer.weights.shape[1]))
        return cls(layer, layer.seen + 8, snapshots, 0, np.empty((0, 3)), sketch)

    def copy(self) -> Self:
        """Progress that can go on without changing this one."""
        return replace(self, layer=self.layer.copy())

    def error(self, components: Floats) -> float:
        """How far the components have turned over the later half or so of their training."""
        return largest_angle(components, self.snapshots[0])

    def learn(self, rows: Floats, schedule: Schedule, sketch: Sketch | None) -> None:
        """Shows the layer the rows, stopping at each checkpoint, and adds their sketch."""
        self.sketch = self.sketch and sketch and self.sketch + sketch
        layer = self.layer
        while len(rows):
            count = self.checkpoint - layer.seen
            if not layer.learn(rows[:count], schedule):
                raise _diverged(schedule.rate)
            rows = rows[count:]
            if layer.seen == self.checkpoint:
                self._take_stock(min(layer.seen, schedule.memory))

    def _take_stock(self, horizon: float) -> None:
        layer, k = self.layer, self.snapshots.shape[1]
        layer.reframe()
        self.checkpoint += max(int(horizon) // 8, 8)
        if layer.seen < self.snapshot_due:
            return
        deviations, components = layer.components()
        captured = min(np.square(deviations[:k]).sum() / (layer.moments[3].sum() or 1.0), 1.0)
        curve = np.vstack([self.curve, [layer.seen, captured, self.error(components[:k])]])
        self.curve = curve[::2] if len(curve) > _LONGEST_CURVE else curve
        self.snapshots = np.array([self.snapshots[1], components[:k]])
        self.snapshot_due = layer.seen + math.ceil(horizon * 0.4)


def _diverged(rate: float) -> ClosefitError:
    if not rate:
        return too_large_to_square()
    return ClosefitError(
        f"the weights diverged under {option('rate', rate)}, so these rows were not learned. "
        "Give a smaller rate, or none, so that the gain sets itself."
    )


def surveyed(operator: GramOperator, frame: Floats, k: int) -> tuple[Spectrum, float]:
    """The Ritz vectors within a frame, from one pass, and their likely angle from the truth."""
    products = operator.times(frame)[0]
    singular, rotation = symmetric_svd(products @ frame.T)
    vectors, values = rotation @ frame, singular**2
    residuals = (rotation @ products - values[:, None] * vectors)[:k]
    # What the frame lacks lies along components no larger than its own smallest.
    gaps = values[:k] - (values[-1] if len(values) > k else 0.0)
    live = values[:k] > 1e-14 * values[0]
    tangent = np.linalg.norm(residuals * (live / nonzero(gaps))[:, None], 2)
    spectrum = operator.spectrum(np.where(live, values[:k], 0.0), vectors[:k], "learned")
    return spectrum, float(np.arctan(tangent))
