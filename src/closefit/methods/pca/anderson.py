"""Speeds up a slow fixed-point iteration, such as EM (Anderson, 1965)."""

from collections import deque

import numpy as np

from closefit.types import Floats

# These set how soon the iteration settles, and not where.
_MEMORY = 6
_LEAST_HISTORY = 3
"""The most and the fewest results that are mixed."""

_DEPENDENT_STEPS = 1e-12
"""The normal equations square the steps, so a smaller singular value is mostly rounding error."""


class Anderson:
    """Mixes the last few results so that their steps cancel as far as they can."""

    def __init__(self) -> None:
        self._results: deque[Floats] = deque(maxlen=_MEMORY)
        self._steps: deque[Floats] = deque(maxlen=_MEMORY)

    def __call__(self, result: Floats, step: Floats) -> Floats:
        """The state to go on from, given the last result and how far it moved, in common units."""
        if self._steps and step @ step > self._steps[-1] @ self._steps[-1]:
            # Mixing has led astray, and plain steps are safe.
            self._results.clear()
            self._steps.clear()
        self._results.append(result)
        self._steps.append(step)
        if len(self._steps) < _LEAST_HISTORY:
            return result
        changes = np.diff(self._steps, axis=0)
        weights = np.linalg.lstsq(changes @ changes.T, changes @ step, rcond=_DEPENDENT_STEPS)[0]
        mixed: Floats = result - weights @ np.diff(self._results, axis=0)
        return mixed
