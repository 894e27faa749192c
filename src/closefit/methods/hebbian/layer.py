"""A layer of linear neurons, with what it has learned of a stream.

The layer finds the span of the leading components long before each neuron finds its own. So it
has a few spare neurons, and its components are read from the covariance within that span.
"""

from dataclasses import dataclass, fields, replace
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from scipy.linalg import solve_triangular

from closefit.engine import nonzero, symmetric_svd
from closefit.engine.vectors import orthonormal
from closefit.errors import too_large_to_square
from closefit.saving.records import Saved
from closefit.types import Floats

Rule = Literal["oja", "gha", "apex", "ccipca"]
RULES: tuple[Rule, ...] = get_args(Rule)


class Schedule(NamedTuple):
    """How a layer learns. `memory` may be infinite, and a `rate` of 0 sets itself."""

    rule: str
    memory: float
    rate: float
    scaled: bool


@dataclass
class Layer(Saved, kind="Layer"):
    """p neurons on m inputs.

    Attributes:
        seen: The rows shown so far.
        moments: (4, m) An origin, the mean from there, the variance, and the recent mean square
            of each input.
        weights: (p, m)
        lateral: (p, p) APEX's inhibition of each neuron by the earlier ones.
        power: (p,) Each neuron's recent sum of squared outputs, whose inverse is its gain.
        frame: (p, m) An orthonormal basis for the weights as they were a moment ago.
        outputs: (p, p) The recent covariance in that frame.
    """

    seen: int
    moments: Floats
    weights: Floats
    lateral: Floats
    power: Floats
    frame: Floats
    outputs: Floats

    @classmethod
    def started_on(cls, rows: Floats, neurons: int, scaled: bool, seed: int) -> Self:
        """A layer whose weights are the components of the first few rows."""
        if np.abs(rows).max() > 1e140:
            raise too_large_to_square()
        centred = rows - rows[0]
        mean = centred.mean(axis=0)
        centred -= mean
        variance = np.square(centred).mean(axis=0)
        if scaled:
            centred /= nonzero(np.sqrt(variance))
        singular, mixtures = symmetric_svd(centred @ centred.T)
        # A trace of noise fills the directions that these rows do not span.
        start = np.random.default_rng(seed).normal(0, 1e-9 * singular[0] or 1, (neurons, len(mean)))
        start[: len(rows)] += mixtures[:neurons] @ centred
        frame = orthonormal(start)
        scores = centred @ frame.T
        moments = np.array([rows[0], mean, variance, np.square(centred).mean(axis=0)])
        outputs = scores.T @ scores
        return cls(
            seen=len(rows),
            moments=moments,
            weights=frame.copy(),
            lateral=np.zeros((neurons, neurons)),
            power=outputs.diagonal() / 2,
            frame=frame,
            outputs=outputs / len(rows),
        )

    def copy(self) -> Self:
        """A layer that can learn on without changing this one."""
        return replace(self, **{f.name: getattr(self, f.name).copy() for f in fields(self)[1:]})

    def learn(self, rows: Floats, schedule: Schedule) -> bool:
        """Shows the layer some rows. False if its weights blew up."""
        from . import kernels

        (rule, memory, rate, scaled), (neurons, width) = schedule, self.weights.shape
        weights, frame, outputs = map(kernels.padded, [self.weights, self.frame, self.outputs])
        state = self.power, self.moments, self.lateral, weights, frame, outputs
        x, y = map(kernels.padded, [np.zeros((1, width)), np.zeros((2, neurons))])
        rows = np.ascontiguousarray(rows)
        kernels.show(rows, kernels.RULES[rule], self.seen, memory, rate, scaled, *state, x, y)
        self.weights[:], self.outputs[:] = weights[:, :width], outputs[:, :neurons]
        self.seen += len(rows)
        sums = self.power.sum() + self.moments.sum()
        return bool(np.abs(self.weights).max() < 1e12 and np.isfinite(sums))

    def reframe(self) -> None:
        """Moves the frame to the present weights, and the covariance with it."""
        filters = self.weights
        if self.lateral.any():
            filters = solve_triangular(self.lateral, filters, lower=True, unit_diagonal=True)
        frame = orthonormal(filters)
        turn = frame @ self.frame.T
        self.frame, self.outputs = frame, turn @ self.outputs @ turn.T

    def components(self) -> tuple[Floats, Floats]:
        """The p standard deviations, descending, and their orthonormal directions."""
        deviations, rotation = symmetric_svd(self.outputs)
        return deviations, rotation @ self.frame
