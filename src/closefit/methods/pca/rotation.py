"""Varimax: the rotation of the kept components in which each column loads on few."""

from dataclasses import dataclass

import numpy as np

from closefit.engine import nonzero
from closefit.types import Floats
from ..result import Result
from .views.summary import rotation_summary

_MOST_SWEEPS = 1000  # guards against a loop without end; tens of sweeps are usual
_SETTLED_ANGLE = 1e-12  # radians; less moves no loading within the 11 digits that the fit promises
_FLAT_CRITERION = 1e-14  # if it varies by less with a pair's angle, the best angle is only rounding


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

    _summary = rotation_summary


def varimax(columns: tuple[str, ...], loadings: Floats, normalize: bool) -> Rotation:
    """Turns each pair of components by its best angle, until none turns (Kaiser, 1958)."""
    k, width = loadings.shape
    norms = np.linalg.norm(loadings, axis=0)
    units = norms if normalize else norms.max(keepdims=True)
    # The identity is turned along with the loadings, and so becomes the rotation.
    turned = np.hstack([loadings / nonzero(units), np.eye(k)])
    for _ in range(_MOST_SWEEPS):
        if _sweep(turned, width) < _SETTLED_ANGLE:
            break
    matrix = turned[:, width:]

    rotated = matrix @ loadings
    largest = rotated[np.arange(k), np.abs(rotated).argmax(axis=1)]
    signs = np.where(largest < 0, -1.0, 1.0)
    order = np.argsort(-np.square(rotated).sum(axis=1), kind="stable")
    matrix = (matrix * signs[:, None])[order]
    return Rotation(columns, matrix @ loadings, matrix)


def _sweep(turned: Floats, width: int) -> float:
    """Turns every pair of rows once, in place, and returns the largest angle."""
    k = len(turned)
    largest = 0.0
    # The pairs (i, j) with the same sum i + j share no row, so they are turned together.
    for total in range(1, 2 * k - 2):
        start = max(total - k + 1, 0)
        stop = (total + 1) // 2
        partners = turned[total - start : total - stop : -1]
        largest = max(largest, _turn(turned[start:stop], partners, width))
    return largest


def _turn(first: Floats, second: Floats, width: int) -> float:
    """Turns each row of `first` with its row of `second`, in place, and returns the largest angle.

    With a pair's loadings as complex numbers z, the best angle is a quarter of the argument of
    Σ(z² − mean z²)². Only the first `width` columns are loadings.
    """
    pairs = first + 1j * second
    squares = np.square(pairs[:, :width])
    sums = np.square(squares - squares.sum(axis=1, keepdims=True) / width).sum(axis=1)
    angles = np.arctan2(sums.imag, sums.real) / 4
    angles[np.abs(sums) <= _FLAT_CRITERION] = 0.0
    pairs *= np.exp(-1j * angles)[:, None]
    first[:], second[:] = pairs.real, pairs.imag
    return float(np.abs(angles).max())
