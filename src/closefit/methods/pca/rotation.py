"""Varimax: the rotation of the kept components in which each column loads on few."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from closefit.display import Document, fixed, number
from closefit.display.wording import MOST_COMPONENTS
from closefit.engine import nonzero
from closefit.types import Floats
from ..result import Result
from .summary import loading_table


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
        loadings = self.loadings[:MOST_COMPONENTS].T
        cells = (list(map(fixed, of_column)) for of_column in loadings)
        variances = [number(variance, 4) for variance in self.variances[:MOST_COMPONENTS]]
        return Document("Varimax rotation", [loading_table(self.columns, "RC", cells, variances)])


def varimax(columns: tuple[str, ...], loadings: Floats, normalize: bool) -> Rotation:
    """Turns each pair of components by its best angle, until none turns (Kaiser, 1958)."""
    k, width = loadings.shape
    norms = np.linalg.norm(loadings, axis=0)
    units = norms if normalize else norms.max(keepdims=True)
    turned = np.hstack([loadings / nonzero(units), np.eye(k)])
    for _ in range(1000):
        largest = 0.0
        for pair in map(list, combinations(range(k), 2)):
            squares = (turned[pair[0], :width] + 1j * turned[pair[1], :width]) ** 2
            pull = np.sum((squares - squares.mean()) ** 2)
            angle = np.angle(pull) / 4 if abs(pull) > 1e-14 else 0.0
            cosine, sine = np.cos(angle), np.sin(angle)
            turned[pair] = np.array([[cosine, sine], [-sine, cosine]]) @ turned[pair]
            largest = max(largest, abs(angle))
        if largest < 1e-12:
            break
    matrix = turned[:, width:]
    rotated = matrix @ loadings
    signs = np.where(rotated[np.arange(k), np.abs(rotated).argmax(axis=1)] < 0, -1.0, 1.0)
    matrix = (matrix * signs[:, None])[np.argsort(-np.square(rotated).sum(axis=1), kind="stable")]
    return Rotation(columns, matrix @ loadings, matrix)
