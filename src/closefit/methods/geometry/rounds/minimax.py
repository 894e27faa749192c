"""The round surface whose deviations have the least range, by successive linear programs."""

import numpy as np
import scipy

from closefit.types import Floats
from .descent import factor_at
from .surfaces import Surface

_PLAINLY_ROUND = 0.002
"""Where the form is a larger share of the points' spread, there may be several minima."""


def narrowest(start: Surface, points: Floats) -> Surface:
    """The middle of the zone. No such search is proven to find the global minimum."""
    width = float(np.ptp(start.deviations(points)))
    if width < 1e-14:
        return start
    starts, factor = [start], factor_at(start, points, None)[:-1, :-1]
    if width > _PLAINLY_ROUND:
        draws = np.random.default_rng(0).normal(size=(12, len(factor)))
        starts += map(
            start.moved, draws @ np.linalg.pinv(factor).T * width * len(points.T) ** 0.5 / 4
        )
    return min(
        (_nearest_minimum(each, points) for each in starts),
        key=lambda s: np.ptp(s.deviations(points)),
    )


def _nearest_minimum(surface: Surface, points: Floats) -> Surface:
    deviations, trust = surface.deviations(points), 10.0
    for _ in range(60):
        width, rows = np.ptp(deviations), surface.linearised(points)[:-1]
        # In steps that each move the deviations by their range, whatever the parameters' sizes.
        axes = np.linalg.pinv(np.linalg.qr(rows.T, mode="r")).T * np.sqrt(len(deviations))
        step, promised = _chebyshev(axes @ rows, deviations / width, trust)
        found = (moved := surface.moved(step @ axes * width)).deviations(points)
        if np.ptp(found) < width:
            surface, deviations = moved, found
        else:
            trust = min(trust, np.abs(step).max()) / 4
        if promised > 1 - 1e-11 or trust < 1e-10:
            break
    along_radius = np.eye(len(rows))[min(len(rows) - 1, 4)]
    return surface.moved(along_radius * (deviations.max() + deviations.min()) / 2)


def _chebyshev(rows: Floats, targets: Floats, trust: float) -> tuple[Floats, float]:
    """The step of least largest error, and twice that. Points join as they stick out."""
    count, errors = len(rows), targets
    active = np.arange(0, len(targets), len(targets) // 40 + 1)
    while True:
        worst = np.argpartition(-np.abs(errors), min(20, len(errors) - 1))[:20]
        active = np.union1d(active, worst)
        terms, ones = rows[:, active].T, np.ones((len(active), 1))
        found = scipy.optimize.linprog(
            np.eye(count + 1)[-1],
            np.block([[terms, -ones], [-terms, -ones]]),
            np.concatenate([targets[active], -targets[active]]),
            bounds=[(-trust, trust)] * count + [(0, None)],
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        ).x
        if found is None:
            return np.zeros(count), 1.0
        errors = targets - found[:-1] @ rows
        if np.abs(errors).argmax() in active:
            return found[:-1], float(np.ptp(errors))
