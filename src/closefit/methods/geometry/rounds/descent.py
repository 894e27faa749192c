"""Levenberg and Marquardt's descent, over a factor of the derivatives."""

from functools import partial

import numpy as np

from closefit.engine import column_norms, nonzero, triangle_of
from closefit.engine.factor import root_of
from closefit.runtime.threads import in_parallel
from closefit.sources import Block, even_slices
from closefit.types import Floats
from .surfaces import Surface

_TILE = 2**14


def factor_at(surface: Surface, points: Floats, roots: Floats | None) -> Floats:
    """A square root of the Gram matrix of the derivatives and the deviations, all weighted."""

    def of_tile(tile: slice) -> Floats:
        rows = surface.linearised(points[:, tile])
        rows = (rows if roots is None else rows * roots[tile]).T
        return root_of(rows, Block(rows, (), range(len(rows))))

    count = points.shape[1]
    stacked = (
        of_tile(slice(None))
        if count <= _TILE
        else np.vstack([*in_parallel(of_tile, even_slices(count, _TILE))])
    )
    return triangle_of(np.vstack([stacked, np.zeros((stacked.shape[1],) * 2)]))


def descend(
    start: Surface,
    points: Floats,
    roots: Floats | None = None,
    precision: float = 1e-11,
    steps: int = 2000,
) -> tuple[Surface, Floats]:
    """The minimum nearest a start, and the factor there. `roots` are those of the weights."""
    measure = partial(factor_at, points=points, roots=roots)
    surface, factor, damping, last = start, measure(start), 0.0, np.inf
    for _ in range(steps):
        norms = column_norms(factor)
        left, singular, right = np.linalg.svd(factor[:-1, :-1] / nonzero(norms[:-1]))
        pulls = factor[:-1, -1] @ left * (singular > 1e-14)
        gain, rounding = (
            float(np.linalg.norm(pulls)),
            1e-15 * norms[:-1].max() * (1 + abs(surface.radius)),
        )
        if gain <= precision * norms[-1] or last <= gain < 100 * rounding:
            break
        while damping < 1e6:
            step = pulls * singular / (singular**2 + damping + 1e-300) @ right / nonzero(norms[:-1])
            trial = measure(moved := surface.moved(step))
            if np.linalg.norm(trial[:, -1]) <= norms[-1] * (1 + 1e-13) + rounding:
                break
            damping = max(10 * damping, singular[-1] ** 2, 1e-16)
        else:
            break
        surface, factor, damping, last = moved, trial, damping / 10, gain
    return surface, factor


def misfit(found: tuple[Surface, Floats]) -> float:
    return float(np.linalg.norm(found[1][:, -1]))
