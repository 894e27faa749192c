"""The result of many plane fits."""

from dataclasses import dataclass

import numpy as np

from closefit.display.document import Document, Grid, Part
from closefit.display.numbers import fixed, number
from closefit.display.wording import MOST_ROWS, first_of
from closefit.engine.vectors import nonzero
from closefit.errors import counted
from closefit.methods.result import Result
from closefit.types import Floats, Indices, Mask


@dataclass(frozen=True, repr=False, eq=False)
class Planes(Result, kind="Planes"):
    """p planes in three dimensions, with λ1 ≥ λ2 ≥ λ3 the variances of each one's points.

    Attributes:
        columns: The names of the three coordinates.
        points: (p, 3) The mean of each plane's points.
        normals: (p, 3) Unit normals; NaN where the points define no plane.
        variances: (p, 3) Over n − 1.
        counts: (p,) The number of points in each fit.
        groups: Each plane's label, where there were labels.
    """

    columns: tuple[str, ...]
    points: Floats
    normals: Floats
    variances: Floats
    counts: Indices
    groups: tuple[object, ...] | None = None

    derived = ("valid", "rms", "linearity", "planarity", "sphericity", "surface_variation")

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def valid(self) -> Mask:
        """(p,) False where the points are fewer than three, collinear, or fit many planes alike."""
        return ~np.isnan(self.normals[:, 0])

    @property
    def rms(self) -> Floats:
        """(p,) The root mean square distance of each plane's points from it."""
        return np.sqrt(self.variances[:, 2] * (1 - 1 / np.maximum(self.counts, 1)))

    @property
    def linearity(self) -> Floats:
        """(p,) (λ1 − λ2) / λ1"""
        return (self.variances[:, 0] - self.variances[:, 1]) / nonzero(self.variances[:, 0])

    @property
    def planarity(self) -> Floats:
        """(p,) (λ2 − λ3) / λ1"""
        return (self.variances[:, 1] - self.variances[:, 2]) / nonzero(self.variances[:, 0])

    @property
    def sphericity(self) -> Floats:
        """(p,) λ3 / λ1"""
        return self.variances[:, 2] / nonzero(self.variances[:, 0])

    @property
    def surface_variation(self) -> Floats:
        """(p,) λ3 / (λ1 + λ2 + λ3)"""
        return self.variances[:, 2] / nonzero(self.variances.sum(axis=1))

    def _summary(self) -> Document:
        valid, rms = self.valid, self.rms
        names = self.groups[:MOST_ROWS] if self.groups else range(min(len(self), 5))
        rows = [
            [
                str(name),
                f"{self.counts[i]:,}",
                *(fixed(c, 8) if valid[i] else "-" for c in self.normals[i]),
                number(rms[i], 4) if valid[i] else "-",
            ]
            for i, name in enumerate(names)
        ]
        header = ["", "points", *(f"normal {name}" for name in self.columns), "RMS distance"]
        parts: list[Part] = [Grid(header, rows, first_of("Planes", len(rows), len(self)))]
        if invalid := int(np.count_nonzero(~valid)):
            parts.append(
                f"{counted(invalid, 'defines', 'define')} no plane: too few, collinear or tied."
            )
        return Document(f"Closest planes to {counted(len(self), 'set')} of points", parts)
