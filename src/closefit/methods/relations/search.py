"""Short equations for the thin directions of a correlation matrix.

The trailing components span the relations but mix them. Solving that span for r chosen columns
gives a *tableau* of r equations, each free of the other chosen columns, and a short relation
is a row of it whenever just one of its columns was chosen. So: draw many tableaux, strike out
the terms that noise explains, and keep the shortest independent rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy.linalg import qr

from closefit.engine import svd
from closefit.types import Array, Floats, Indices

_FALSE_TERMS = 0.002
"""The chance that noise adds a term to any of the equations."""
_UNEVEN_NOISE = 4.0
"""Columns that are unequally noisy bend a fit by about its variance. That is no new term."""
_DISTINCT = 0.1
"""The sine of the least angle between an equation and the span of those already kept."""


class Equation(NamedTuple):
    """A unit combination of some standardised columns, fitted by total least squares."""

    support: Indices
    weights: Floats
    spread: float
    """The combination's standard deviation; 0.0 if rounding explains it."""
    perturbation: Floats
    """A root of the covariance of `weights`, per unit of variance over the spare rows."""


def _perturbation(singular: Floats, vectors: Floats, spread: float) -> Floats:
    """How a thin direction tilts toward each thick one (first-order perturbation theory)."""
    gaps = np.maximum(singular**2 - spread**2, 1e-6 * singular**2 + 1e-300)
    return vectors * (singular / gaps)[:, None]


class Search:
    """The search in one spectrum, whose last `count` components are relations."""

    def __init__(
        self,
        singular: Floats,
        vectors: Floats,
        noise: Floats,
        count: int,
        n: float,
        tolerance: float,
    ) -> None:
        self.root, self.noise, self.tolerance = singular[:, None] * vectors, noise, tolerance
        self.thick = thick = len(vectors) - count
        self.thin = vectors[thick:]
        self.thick_root = self.root[:thick]
        self.perturbation = _perturbation(singular[:thick], vectors[:thick], singular[thick])
        self.spare = n - 1 - thick
        self.critical = scipy.special.stdtrit(self.spare, _FALSE_TERMS / (2 * count * thick)) ** 2
        self.critical_sum = max(scipy.special.chdtri(thick, _FALSE_TERMS), self.critical)
        # Where tightness jumps tenfold, short loose equations must not stand in for a tight one.
        looser, tighter = singular[thick:-1], singular[thick + 1 :]
        self.steps = np.sqrt(looser * tighter)[looser > 10 * tighter]
        self.loosest = float(singular[thick])

    def shortest(self) -> list[Equation]:
        """As many independent equations as there are relations: much tighter first, then short."""
        tableaux = list(self._tableaux())
        candidates = {}
        for rows, chosen in tableaux:
            variances = np.square(self._tableau_perturbation(rows, chosen)).sum(axis=0)
            spreads, terms = self._spreads(rows), self._stand_out(rows, variances)
            for row, spread, kept in zip(rows, spreads, terms, strict=True):
                exact = spread <= 2 * np.abs(row) @ self.noise
                grade = -1 if exact else int(np.count_nonzero(self.steps < spread))
                candidates[(grade, int(kept.sum()), tuple(np.flatnonzero(kept)))] = row * kept

        found: list[Equation] = []
        unexplained = self.thin
        for (*_, support), row in sorted(candidates.items(), key=lambda item: item[0]):
            if len(unexplained) and _share(unexplained, row) > _DISTINCT / 2 and len(support) > 1:
                equation = self.fit(np.array(support))
                vector = self._in_full(equation)
                if self._holds(equation, vector) and _share(unexplained, vector) > _DISTINCT:
                    found.append(equation)
                    unexplained = _without(unexplained, vector)
        while len(unexplained):  # where no short form holds, the best-conditioned tableau's do
            row = max(tableaux[0][0], key=lambda row: _share(unexplained, row))
            found.append(self._pruned(row, *tableaux[0]))
            unexplained = _without(unexplained, row)
        return found

    def fit(self, support: Indices) -> Equation:
        """The tightest combination of these columns."""
        singular, vectors = svd(self.root[:, support])
        weights = vectors[-1]
        rounding = 2 * np.abs(weights) @ self.noise[support]
        spread = float(singular[-1]) if singular[-1] > rounding else 0.0
        return Equation(
            support, weights, spread, _perturbation(singular[:-1], vectors[:-1], spread)
        )

    def _tableaux(self) -> Iterator[tuple[Floats, Indices]]:
        """Each tableau's rows, and the columns that they are solved for."""
        rng = np.random.default_rng(0)
        count, width = self.thin.shape
        for draw in range(1 if count == 1 else int(np.clip(2000 // count, 4, 60))):
            # Pivoting keeps the chosen columns independent, and random favour varies them.
            favour = np.exp(rng.normal(0, 1.5 if draw else 1e-3, width))
            chosen = qr(self.thin * favour, mode="r", pivoting=True)[1][:count]
            rows: Array = np.linalg.solve(self.thin[:, chosen], self.thin)
            rows[:, chosen] = np.eye(count)
            yield rows, chosen

    def _tableau_perturbation(self, rows: Floats, chosen: Indices) -> Array:
        return self.perturbation - self.perturbation[:, chosen] @ rows

    def _spreads(self, rows: Floats) -> Floats:
        spreads: Floats = np.linalg.norm(rows @ self.root[self.thick :].T, axis=-1)
        return spreads.clip(min=2 * np.abs(rows) @ self.noise)

    def _stand_out(self, rows: Floats, variances: Floats) -> Array:
        """Which entries are larger than sampling, uneven noise and rounding can explain."""
        spreads = self._spreads(rows)[:, None]
        uneven = _UNEVEN_NOISE * np.minimum(spreads, self.loosest) ** 2 * variances
        explained = spreads**2 * variances * (self.critical / self.spare + uneven)
        return np.square(rows) > explained + 1e-22

    def _holds(self, equation: Equation, vector: Floats) -> bool:
        """Whether an equation is a relation, as far as its part in the thick directions tells."""
        if not equation.spread:
            return True
        stray = np.square(self.thick_root @ vector).sum() / equation.spread**2
        chance = self.critical_sum / self.spare
        uneven = _UNEVEN_NOISE * self.loosest**2 * np.square(self.perturbation).sum(axis=1).max()
        return bool(equation.spread < self.tolerance and stray <= min(chance + uneven, 0.8))

    def _pruned(self, row: Floats, tableau: Floats, chosen: Indices) -> Equation:
        """A tableau's row less its weakest terms, struck out one at a time."""
        perturbation = self._tableau_perturbation(tableau, chosen)
        covariance, row = perturbation.T @ perturbation, row.copy()
        free = np.setdiff1d(np.arange(len(row)), chosen)
        while len(free) > 1:
            j = free[np.argmin(row[free] ** 2 / covariance.diagonal()[free])]
            shorter = row - covariance[j] * row[j] / covariance[j, j]
            loose = np.linalg.norm(self.root @ shorter) >= self.tolerance * np.linalg.norm(shorter)
            if loose or self._stand_out(row[None], covariance.diagonal())[0, j]:
                break
            covariance = covariance - np.outer(covariance[j], covariance[j] / covariance[j, j])
            row, free = shorter, free[free != j]
        return self.fit(np.sort([*free, *chosen[np.abs(row[chosen]) > 0.5]]))

    def _in_full(self, equation: Equation) -> Floats:
        vector = np.zeros(len(self.root))
        vector[equation.support] = equation.weights
        return vector


def _share(span: Floats, vector: Floats) -> float:
    """The cosine of the angle between a vector and the span of orthonormal rows."""
    return float(np.linalg.norm(span @ vector) / np.linalg.norm(vector))


def _without(span: Floats, vector: Floats) -> Floats:
    """The part of a span that is orthogonal to a vector, by one Householder reflection."""
    axis = span @ vector
    axis[0] += np.copysign(np.linalg.norm(axis), axis[0])
    reflected: Floats = span - np.outer(2 * axis / (axis @ axis), axis @ span)
    return reflected[1:]
