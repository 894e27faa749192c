"""Short equations for the thin directions of a correlation matrix.

The trailing components span the relations but mix them. Solving that span for r chosen columns
gives a *tableau* of r equations, each free of the other chosen columns, and a short relation
is a row of it whenever just one of its columns was chosen. So: draw many tableaux, strike out
the terms that noise explains, and keep the shortest independent rows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy.linalg import qr

from closefit.engine import svd
from closefit.types import Array, Floats, Indices
from .noise import Noise

_FALSE_TERMS = 0.002
"""The chance that noise adds a term to any of the equations."""
_DISTINCT = 0.1
"""The sine of the least angle between an equation and the span of those already kept."""


class Equation(NamedTuple):
    """A combination of some standardised columns that is zero, but for its errors."""

    support: Indices
    weights: Floats
    errors: Floats
    """A root of the covariance of `weights`."""

    def in_full(self, width: int) -> Floats:
        """A weight for every column."""
        vector = np.zeros(width)
        vector[self.support] = self.weights
        return vector


class _Fit(NamedTuple):
    """A unit combination in units of the errors, and its χ² in the thick directions."""

    equation: Equation
    misfit: float


class Search:
    """The search in a spectrum whose last components are relations, in units of the errors.

    For exact relations, `floor` is how far rounding can move each column.
    """

    def __init__(self, noise: Noise, n: float, floor: Floats | None = None) -> None:
        self.noise, self.thick = noise, len(noise.vectors) - noise.count
        self.thin, self.scatter = noise.vectors[self.thick :], noise.singular[self.thick :]
        self.axes, self.singular = noise.vectors[: self.thick], noise.singular[: self.thick]
        self.floor, self.spare = floor, max(n - 1 - self.thick, 1)
        tail = _FALSE_TERMS / (2 * noise.count * self.thick)
        self.critical = scipy.special.stdtrit(self.spare, tail) ** 2
        self.perturbation = self.axes / self._gaps(self.scatter[0])[:, None]
        # Where tightness jumps tenfold, short loose equations must not stand in for a tight one.
        looser, tighter = self.scatter[:-1], self.scatter[1:]
        self.steps = np.sqrt(looser * tighter)[looser > 10 * tighter]

    def shortest(self) -> list[Equation]:
        """As many independent equations as there are relations: much tighter first, then short."""
        tableaux = list(self._tableaux())
        candidates = {}
        for rows, chosen in tableaux:
            variances = np.square(self.perturbation - self.perturbation[:, chosen] @ rows).sum(
                axis=0
            )
            spreads = self._spreads(rows)[:, None]
            grades = np.count_nonzero(
                self.steps < spreads / np.linalg.norm(rows, axis=1)[:, None], axis=1
            )
            chance = spreads**2 * variances * self.critical / self.spare + 1e-22
            # Errors that are misjudged bend a row by up to its variance.
            for bend in (0.0, 0.1, 4.0)[: 3 if self.floor is None else 1]:
                terms = np.square(rows) > chance + bend * np.square(
                    spreads * self.scatter[0] * variances
                )
                for row, grade, kept in zip(rows, grades, terms, strict=True):
                    candidates[(grade, int(kept.sum()), tuple(np.flatnonzero(kept)))] = row * kept

        found: list[Equation] = []
        unexplained = self.thin
        for (*_, support), row in sorted(candidates.items(), key=lambda item: item[0]):
            if len(unexplained) and _share(unexplained, row) > _DISTINCT / 2 and len(support) > 1:
                fit = self._fit(np.array(support))
                if self._holds(fit) and _share(unexplained, self._in_full(fit)) > _DISTINCT:
                    found.append((fit := self._pruned(fit, unexplained)).equation)
                    unexplained = _without(unexplained, self._in_full(fit))
        while len(unexplained):  # where no short form holds, the best-conditioned tableau's do
            row = max(tableaux[0][0], key=lambda row: _share(unexplained, row))
            found.append(
                (fit := self._pruned(self._fit(np.flatnonzero(row)), unexplained)).equation
            )
            unexplained = _without(unexplained, self._in_full(fit))
        sd = self.noise.sd
        return [Equation(at, weights / sd[at], errors / sd[at]) for at, weights, errors in found]

    def _gaps(self, spread: float) -> Floats:
        """A thin direction tilts toward each thick one by its noise over these, to first order."""
        gaps: Floats = np.maximum(self.singular - spread**2 / self.singular, 1e-3 * self.singular)
        return gaps

    def _fit(self, support: Indices) -> _Fit:
        """The combination of these columns that is closest to the thin directions.

        It may stray into the thick ones by sampling, and by what is unknown of the errors.
        """
        axes, vector = self.axes[:, support], np.zeros(len(self.noise.sd))
        uncertainty = self.noise.uncertainty[np.ix_(support, support)]
        vector[support] = weights = svd(axes * self._gaps(self.scatter[0])[:, None])[1][-1]
        for _ in range(2):
            spread = float(self._spreads(vector))
            design = axes * self._gaps(spread)[:, None]
            if uncertainty.any():
                bends = axes * weights * (spread * math.sqrt(self.spare) / self.singular[:, None])
                values, turns = np.linalg.eigh(uncertainty)
                left, sizes, _ = np.linalg.svd(
                    bends @ (turns * np.sqrt(values.clip(0))), full_matrices=False
                )
                design -= left * (1 - 1 / np.hypot(1, sizes)) @ (left.T @ design)
            singular, vectors = svd(design)
            vector[support] = weights = vectors[-1]
        unit = max(spread, 1e-300) / math.sqrt(self.spare)
        errors = vectors[:-1] * (unit / np.maximum(singular[:-1], 1e-3 * unit))[:, None]
        return _Fit(Equation(support, weights, errors), min(singular[-1] / unit, 1e100) ** 2)

    def _holds(self, fit: _Fit) -> bool:
        spare_axes = max(self.thick + 1 - len(fit.equation.support), 1)
        tail = _FALSE_TERMS / self.noise.count
        return bool(
            fit.misfit <= spare_axes * scipy.special.fdtri(spare_axes, self.spare, 1 - tail)
        )

    def _pruned(self, fit: _Fit, unexplained: Floats) -> _Fit:
        """The equation less its weakest terms, for as long as the data does not support them."""
        while len((equation := fit.equation).support) > 2:
            with np.errstate(divide="ignore", invalid="ignore"):
                strengths = np.square(equation.weights) / np.square(equation.errors).sum(axis=0)
            order = np.argsort(strengths)
            weak = int(np.count_nonzero(strengths < self.critical))
            if not weak:
                break
            # Many terms of pure noise go at once, since each refit costs their number cubed.
            for count in dict.fromkeys([max(weak // 2, 1) if weak > 8 else 1, 1]):
                shorter = self._fit(np.delete(equation.support, order[:count]))
                distinct = _share(unexplained, self._in_full(shorter)) > _DISTINCT / 2
                if distinct and shorter.misfit - fit.misfit < self.critical * count:
                    break
            else:
                break
            fit = shorter
        return fit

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

    def _spreads(self, rows: Floats) -> Floats:
        spreads: Floats = np.linalg.norm(rows @ self.thin.T * self.scatter, axis=-1)
        if self.floor is None:
            return spreads
        return np.maximum(spreads, np.abs(rows) @ self.floor * math.sqrt(self.spare))

    def _in_full(self, fit: _Fit) -> Floats:
        return fit.equation.in_full(len(self.noise.sd))


def _share(span: Floats, vector: Floats) -> float:
    """The cosine of the angle between a vector and the span of orthonormal rows."""
    return float(np.linalg.norm(span @ vector) / np.linalg.norm(vector))


def _without(span: Floats, vector: Floats) -> Floats:
    """The part of a span that is orthogonal to a vector, by one Householder reflection."""
    axis = span @ vector
    axis[0] += np.copysign(np.linalg.norm(axis), axis[0])
    reflected: Floats = span - np.outer(2 * axis / (axis @ axis), axis @ span)
    return reflected[1:]
