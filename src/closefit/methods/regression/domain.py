"""Where a calibration holds: near the rows that it was made from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from closefit.engine import nonzero
from closefit.inference.limits import QuadraticForm
from closefit.saving.records import Saved
from closefit.sources import Block
from closefit.types import EPSILON, Floats, Mask
from ..monitoring.diagnosis import Diagnosis
from .path import Path


@dataclass(frozen=True, eq=False)
class Domain(Saved, kind="Domain"):
    """The scores of a model, and how far from them an ordinary new row lies.

    Attributes:
        directions: (m, k) Give scores of variance 1.
        loadings: (m, k) Rebuild a row from its scores, as divided by `units`.
        units: (m,)
        laws: (2, 2) The mean and the degrees of freedom of T², and those of Q.
        samples: The number of independent rows that those rest on.
    """

    directions: Floats
    loadings: Floats
    units: Floats
    laws: Floats
    samples: float

    @classmethod
    def of(cls, path: Path, weight: float, laws: Floats, samples: float) -> Self:
        size = np.sqrt(weight)
        return cls(path.directions * size, path.loadings / size, path.units, laws, samples)

    @classmethod
    def observed(cls, path: Path, weight: float, t2: Floats, q: Floats, samples: float) -> Self:
        """From the distances of rows that were held out."""
        laws = [QuadraticForm.observed(t2), QuadraticForm.observed(q)]
        return cls.of(path, weight, np.array([(law.mean, law.dof) for law in laws]), samples)

    @classmethod
    def in_theory(cls, path: Path, weight: float, predictors: Floats, n: float) -> Self:
        """For normal rows, where there is only a root of their Gram matrix to go by."""
        k = path.directions.shape[1]
        rest = predictors / path.units - predictors @ path.directions @ path.loadings.T
        variances = np.square(np.linalg.svd(rest, compute_uv=False)) / weight
        shares, growth = variances / (variances.sum() or 1.0), (n + 1) / max(n - k - 2, 1)
        q = variances.sum() * growth**2, 1 / (shares @ shares or 1.0)
        return cls.of(path, weight, np.array([(k * growth, k / growth), q]), n)

    @property
    def estimable(self) -> Mask | None:
        """(m,) Which coefficients the rows determine, or None if real components were left out."""
        if self.laws[1, 0] > 1e-12 * np.square(self.loadings).sum():
            return None
        estimable: Mask = np.vecdot(self.directions, self.loadings) * self.units > 1 - 1e-6
        return estimable

    def distances(self, moved: Floats) -> tuple[Floats, Floats]:
        """The scores of rows less the mean, and what those leave of them."""
        scores = moved @ self.directions
        spanned = len(self.units) == np.count_nonzero(self.directions.any(axis=0))
        return scores, 0 * moved if spanned else moved / self.units - scores @ self.loadings.T


class DomainMonitor:
    def __init__(self, domain: Domain, mean: tuple[Floats, Floats], alpha: float) -> None:
        self.domain, self.mean, self.alpha = domain, mean, alpha
        t2, q = (
            QuadraticForm(a, dof).limit_from(domain.samples, alpha / 2) for a, dof in domain.laws
        )
        rounding = (100 * EPSILON * np.abs(mean[0] / domain.units).sum()) ** 2
        floor = max(rounding + 1e-12 * np.square(domain.loadings).sum(), np.finfo(float).tiny)
        self.t2_limit, self.q_limit = t2 or np.inf, max(q, floor)

    def excess(self, moved: Floats) -> Floats:
        """Each row's larger distance, as a multiple of its limit."""
        scores, rest = self.domain.distances(moved)
        t2, q = np.vecdot(scores, scores), np.vecdot(rest, rest)
        excess: Floats = np.maximum(t2 / self.t2_limit, q / self.q_limit)
        return excess

    def __call__(self, block: Block) -> Diagnosis:
        moved, directions = block.dense().finite().minus(*self.mean), self.domain.directions
        scores, rest = self.domain.distances(moved)
        # A column's blame is how far mending it alone would bring down each distance.
        within = np.square(scores @ directions.T) / nonzero(np.vecdot(directions, directions))
        blame = within / self.t2_limit + np.square(rest) / self.q_limit
        shares = blame / nonzero(blame.sum(axis=1, keepdims=True))
        gaps = np.isnan(moved).sum(axis=0)
        distances = np.vecdot(scores, scores), np.vecdot(rest, rest)
        limits = self.t2_limit, self.q_limit, self.alpha
        return Diagnosis(block.columns, *distances, shares, *limits, gaps if gaps.any() else None)
