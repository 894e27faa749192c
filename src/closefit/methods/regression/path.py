"""Least squares on the first 1, 2, 3, … components, all from one summary."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from closefit.engine import Factor, Request, column_norms, decompose_factor
from closefit.engine.centroid import rounding_norms
from closefit.types import EPSILON, Floats, Mask


class Path(NamedTuple):
    """The coefficients with k components are `directions[:, :k] @ amounts[:k]`.

    The predictors times `directions` are orthonormal, so each step leaves the others alone.
    """

    directions: Floats
    amounts: Floats


@dataclass(frozen=True)
class Recipe:
    """How components are found and regressed on, the same in every fold."""

    width: int
    request: Request
    epsilon: Floats
    basis: Floats | None
    """Given directions in the data's units, instead of the predictors' own components."""

    def path(self, factor: Factor) -> Path:
        """The path for the rows that a factor summarises."""
        root = factor.root_for(self.request.centred)
        predictors, responses = root[:, : self.width], root[:, self.width :]
        axes = self._components(factor) if self.basis is None else self.basis
        axes = axes[: self.request.leading][: len(root)]
        orthonormal, triangle = np.linalg.qr(predictors @ axes.T)
        # A given basis may hold more directions than these rows span.
        rounding = 10 * EPSILON * np.abs(axes) @ column_norms(predictors)
        flat = np.abs(triangle.diagonal()) <= rounding
        count = int(np.argmax(flat)) if flat.any() else len(axes)
        directions = solve_triangular(triangle[:count, :count], axes[:count], trans="T").T
        return Path(directions, orthonormal[:, :count].T @ responses)

    def constant(self, factor: Factor) -> Mask:
        """The predictors that scaling leaves as zeros."""
        centred = self.request.centred
        norms = column_norms(factor.root_for(centred)[:, : self.width])
        rounding = rounding_norms(factor.centroid.select(np.arange(self.width)), self.epsilon)
        return (norms <= rounding * centred) & self.request.standardised

    def _components(self, factor: Factor) -> Floats:
        """The predictors' components, less those that rounding the stored values could make."""
        spectrum = decompose_factor(
            factor.select(range(self.width)).levelled(self.constant(factor)), self.request
        )
        vectors = spectrum.vectors
        noise = np.abs(vectors) @ spectrum.storage_noise(self.epsilon)
        return vectors[spectrum.singular[: len(vectors)] > noise] / spectrum.units
