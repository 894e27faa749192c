"""The leading components of a Gram matrix, for much less than all of them cost."""

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from closefit.types import EPSILON, Floats
from . import tuning
from .dense import scipy_alone

_BAND = 2
"""One start vector would see only one copy of a tied eigenvalue. Two show that there is a tie."""


def is_few(count: int | None, width: int) -> bool:
    """Whether finding only `count` components of so many columns is quicker than finding all."""
    return width > tuning.FEW_VECTORS_WIDTH and 0 < 4 * (count or 0) <= width


def leading_svd(gram: Floats, count: int, tolerance: float) -> tuple[Floats, Floats]:
    """The first values and vectors of `symmetric_svd`, each λ to this share of itself."""
    gram = gram / (unit := gram.diagonal().max() or 1.0)  # both methods square the entries
    values, vectors = _band_lanczos(gram, count, tolerance) or _by_bisection(gram, count)
    return np.sqrt(np.maximum(values * unit, 0.0)), vectors


def _band_lanczos(gram: Floats, count: int, tolerance: float) -> tuple[Floats, Floats] | None:
    """Ruhe's variant (1979), for as long as it is the cheaper way, and while no values tie."""
    width, most, check = len(gram), len(gram) // 3, 3 * count + 20
    if check > 0.6 * most:
        return None
    basis, projected = np.empty((most + _BAND, width)), np.zeros((most, most + _BAND))
    basis[:_BAND] = np.linalg.qr(np.random.default_rng(0).standard_normal((width, _BAND)))[0].T
    for step in range(most):
        known, fresh = basis[: step + _BAND], gram @ basis[step]
        for _ in range(2):
            projected[step, : len(known)] += (overlaps := known @ fresh)
            size, fresh = fresh @ fresh, fresh - overlaps @ known
        if (left := fresh @ fresh) <= size / 4:  # the product held nothing new, not even rounding
            return None
        projected[step, len(known)] = length = np.sqrt(left)
        basis[len(known)] = fresh / length
        if (done := step + 1) in (check, most):
            values, mixtures = np.linalg.eigh(projected[:done, :done])
            values, mixtures = values[: -count - 1 : -1], mixtures.T[: -count - 1 : -1]
            residuals = np.linalg.norm(mixtures @ projected[:done, done : done + _BAND], axis=1)
            if (residuals <= np.maximum(tolerance * values, EPSILON * values[0])).all():
                tied = (values[1:] > (1 - 1e3 * tolerance) * values[:-1]).any()
                return None if tied else (values, mixtures @ basis[:done])
            if 4 * done > most and (residuals > 0.003 * values).any():  # a flat spectrum
                return None
            check += check // 3
    return None


def _by_bisection(gram: Floats, count: int) -> tuple[Floats, Floats]:
    width = len(gram)
    with scipy_alone(len(gram)):
        packed, diagonal, beside, scales, _ = lapack.dsytrd(gram.T, lower=1, lwork=64 * width)
        wanted = width - count, width - 1
        values, vectors = eigh_tridiagonal(diagonal, beside, select="i", select_range=wanted)
        # The reflections that made the matrix tridiagonal leave its first row alone.
        vectors[1:] = lapack.dormqr("L", "N", packed[1:, :-1], scales, vectors[1:], 64 * width)[0]
    return values[::-1], vectors.T[::-1]


def all_singular(gram: Floats, leading: Floats, noise: float) -> Floats:
    """The singular values after the leading ones too, with those up to `noise` as zeros."""
    rest = np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1][len(leading) :], 0.0))
    return np.concatenate([leading, np.where(rest > noise, rest.clip(max=leading[-1]), 0.0)])
