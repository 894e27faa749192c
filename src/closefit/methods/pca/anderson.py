"""Speeds up a slow fixed-point iteration, such as EM (Anderson, 1965)."""

from collections import deque

import numpy as np

from closefit.types import Floats

_MEMORY = 6


class Anderson:
    """Mixes the last few results so that their steps cancel as far as they can."""

    def __init__(self) -> None:
        self.history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)

    def __call__(self, result: Floats, step: Floats) -> Floats:
        """The state to go on from, given the last result and how far that moved, in fair units."""
        if self.history and step @ step > self.history[-1][1] @ self.history[-1][1]:
            self.history.clear()  # plain steps are safe, where mixed ones have led astray
        self.history.append((result, step))
        if len(self.history) < 3:
            return result
        results, steps = (np.diff(part, axis=0) for part in zip(*self.history, strict=True))
        mixed: Floats = result - np.linalg.lstsq(steps @ steps.T, steps @ step, 1e-12)[0] @ results
        return mixed
