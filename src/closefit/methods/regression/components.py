"""The path of regression on principal components."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from closefit.engine import (
    Factor,
    blas_for,
    column_norms,
    decompose,
    decompose_factor,
    gram_of,
    tuning,
)
from closefit.engine.leading import leading_svd
from closefit.engine.spectrum import COMPUTED_SLACK, TOLERANCE
from closefit.runtime.threads import in_parallel
from closefit.sources import ArraySource
from closefit.types import EPSILON, Floats
from .folds import Folds
from .leave_one_out import without_row
from .path import HeldOut, Path, Recipe

_SQUARING_RANGE = 1e-10
"""Down to this share of the largest variance, a Gram matrix gives six digits of a fold's error."""


@dataclass(frozen=True)
class Components(Recipe):
    basis: Floats | None = None
    """Given directions in the data's units, instead of the predictors' own components."""

    method = "pcr"

    @property
    def _ignores_rotation(self) -> bool:
        return self.basis is None and super()._ignores_rotation

    def path(self, whole: Factor) -> Path:
        with blas_for(self.width):
            return self._along(self._axes(whole) if self.basis is None else self.basis, whole)

    def _axes(self, factor: Factor) -> Floats:
        """The predictors' components, less those that rounding the stored values could make."""
        own = Factor(factor.centroid.select(np.arange(self.width)), factor.root[:, : self.width])
        own = own.levelled(self.constant(factor))
        if self._is_few(len(own.root)):  # as rows, which spares the components that are not wanted
            rows, request = own.root_for(self.request.centred), self.request
            found = decompose(
                ArraySource(rows), request._replace(centred=False, slack=COMPUTED_SLACK)
            )
            spectrum = replace(found, centroid=own.centroid)
        else:
            spectrum = decompose_factor(own, self.request)
        vectors = spectrum.vectors
        noise = np.abs(vectors) @ spectrum.storage_noise(self.epsilon)
        return vectors[spectrum.singular[: len(vectors)] > noise] / spectrum.units

    def _is_few(self, rows: int) -> bool:
        """Whether only a few components of many columns are wanted."""
        return (
            rows >= self.width > max(tuning.FEW_VECTORS_WIDTH, 4 * (self.request.leading or rows))
        )

    def _along(self, axes: Floats, factor: Factor) -> Path:
        root = factor.root_for(self.request.centred)
        predictors, responses = root[:, : self.width], root[:, self.width :]
        axes, norms = axes[: self.request.leading][: len(root)], column_norms(predictors)
        scores, triangle = np.linalg.qr(predictors @ axes.T)
        # A given basis may hold more directions than these rows span.
        flat = np.abs(triangle.diagonal()) <= 10 * EPSILON * np.abs(axes) @ norms
        count = int(np.argmax(flat)) if flat.any() else len(axes)
        directions = solve_triangular(triangle[:count, :count], axes[:count], trans="T").T
        scores, units = (
            scores[:, :count].T,
            self.units(norms * ~self.constant(factor), factor.centroid.weight),
        )
        return Path(directions, scores @ responses, (scores @ predictors / units).T, units)

    def _by_fold(self, folds: Folds) -> Iterable[HeldOut]:
        most = self.request.leading or self.width
        if len(folds) == len(folds.rows) and self._ignores_rotation:
            path = self.up_to(None).path(folds.whole)
            quick = [without_row(folds, f, path, most) for f in range(len(folds))]
            others = [f for f, found in enumerate(quick) if not found]
            refits = in_parallel(partial(self._refitted, folds, None), others)
            return [found or next(refits) for found in quick]
        is_few = self._is_few(len(folds.rows))
        gram = gram_of(folds.rows) if is_few and self.basis is None else None
        return in_parallel(partial(self._refitted, folds, gram), range(len(folds)))

    def _refitted(self, folds: Folds, gram: Floats | None, f: int) -> HeldOut:
        training = folds.training(f)
        axes = None if gram is None else self._downdated(folds, gram, f, training)
        path = self.path(training) if axes is None else self._along(axes, training)
        return path.held_out(folds.held_out(f))

    def _downdated(self, folds: Folds, gram: Floats, f: int, training: Factor) -> Floats | None:
        """A training set's axes from the Gram matrix of all rows, where that loses nothing."""
        own, mean = slice(self.width), np.sqrt(folds.training_weights[f]) * folds.means[f]
        leaving = np.vstack([folds.rows[folds.members[f]], mean])[:, own]
        scales = ~self.constant(training) / self.request.units(folds.norms[f, own])
        largest = (gram.diagonal()[own] * scales**2).max()
        if not 1e-200 < largest < 1e200:
            return None
        rest = gram[own, own] - gram_of(leaving)
        rest = rest * scales * scales[:, None] if self.request.standardised else rest
        singular, vectors = leading_svd(rest, self.request.leading or 1, 1e3 * TOLERANCE)
        resolved = singular[-1] ** 2 > _SQUARING_RANGE * max(singular[0] ** 2, largest)
        return vectors * scales if resolved else None
