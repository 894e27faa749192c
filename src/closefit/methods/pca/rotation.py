"""Varimax: the rotation of the kept components in which each column loads on few."""

from dataclasses import dataclass

import numpy as np

from closefit.display import Document
from closefit.engine import nonzero
from closefit.types import Floats
from ..result import Result
from .views.summary import rotation_summary


@dataclass(frozen=True, repr=False, eq=False)
class Rotation(Result, kind="Rotation"):
    """Rotated loadings, the largest first.

    Attributes:
        columns: The names of the m columns.
        loadings: (k, m)
        matrix: (k, k) Orthogonal: `loadings = matrix @ model.loadings`. The rotated scores are
            the whitened scores times its transpose.
    """

    columns: tuple[str, ...]
    loadings: Floats
    matrix: Floats

    derived = ("variances",)

    @property
    def variances(self) -> Floats:
        """(k,) The variance that each rotated component accounts for."""
        variances: Floats = np.square(self.loadings).sum(axis=1)
        return variances

    def _summary(self) -> Document:
        return rotation_summary(self)


def varimax(columns: tuple[str, ...], loadings: Floats, normalize: bool) -> Rotation:
    """Turns each pair of components by its best angle, until none turns (Kaiser, 1958)."""
    k, width = loadings.shape
    norms = np.linalg.norm(loadings, axis=0)
    units = norms if normalize else norms.max(keepdims=True)
    turned = np.hstack([loadings / nonzero(units), np.eye(k)])
    for _ in range(1000):
        # Pairs with the same sum share no component, so they turn together.
        firsts = (range(max(total - k + 1, 0), (total + 1) // 2) for total in range(1, 2 * k - 2))
        angles = [
            _turn(turned[a.start : a.stop], turned[total - a.start :: -1][: len(a)], width)
            for total, a in enumerate(firsts, 1)
        ]
        if max(angles, default=0.0) < 1e-12:
            break
    matrix = turned[:, width:]
    rotated = matrix @ loadings
    signs = np.where(rotated[np.arange(k), np.abs(rotated).argmax(axis=1)] < 0, -1.0, 1.0)
    matrix = (matrix * signs[:, None])[np.argsort(-np.square(rotated).sum(axis=1), kind="stable")]
    return Rotation(columns, matrix @ loadings, matrix)


def _turn(first: Floats, second: Floats, width: int) -> float:
    """Turns each row of one matrix with its row of the other, in place. Gives the largest angle."""
    pairs = first + 1j * second
    squares = np.square(pairs[:, :width])
    pulls = np.square(squares - squares.sum(axis=1, keepdims=True) / width).sum(axis=1)
    angles = np.arctan2(pulls.imag, pulls.real) / 4 * (np.abs(pulls) > 1e-14)
    pairs *= np.exp(-1j * angles)[:, None]
    first[:], second[:] = pairs.real, pairs.imag
    return float(np.abs(angles).max())
