"""A few leading components, by block Lanczos (Golub and Underwood, 1977).

The basis is reorthogonalised in full, and restarts are thick (Wu and Simon, 2000).
"""

import numpy as np
from scipy.linalg import eigh

from closefit.types import EPSILON, Floats
from ..spectrum import Spectrum
from .operator import GramOperator

RESIDUAL = 1e-6
BLOCK = 16
_UNRESOLVED = 1e-13
"""Rounding in the products hides an eigenvalue below this share of the largest."""


def basis_size(count: int, width: int, block: int = BLOCK) -> int:
    """The most vectors held: ample where they are short, and otherwise twice those wanted."""
    return min(max(2 * count + 3 * block, min(4 * count + 12 * block, 2**23 // width)), width)


def leading_spectrum(operator: GramOperator, count: int, passes: int) -> Spectrum | None:
    """The first `count` components, unless so many passes do not bring their residuals down."""
    found = _lanczos(operator, count, BLOCK, passes)
    # A block of b vectors sees only b copies of a tied eigenvalue, so there may be more.
    if found and count > BLOCK and _has_block_of_ties(found[0]):
        found = _lanczos(operator, count, count, passes)
    if not found:
        return None
    values, vectors, residual = found
    return operator.spectrum(values, vectors, "iterative", residual)


def _has_block_of_ties(values: Floats) -> bool:
    first, last = values[:-BLOCK], values[BLOCK - 1 : -1]
    return bool(((last > (1 - 1e-4) * first) & (last > 0)).any())


def _lanczos(
    operator: GramOperator, count: int, block: int, passes: int
) -> tuple[Floats, Floats, float] | None:
    width, rng = len(operator.norms), np.random.default_rng(0)
    basis = np.empty((basis_size(count, width, block), width))
    projected, size = np.zeros((len(basis),) * 2), 0
    fresh = rng.standard_normal((block, width))
    for _ in range(passes):
        newest = slice(size, min(size + block, len(basis)))
        basis[newest] = _orthonormal_to(basis[:size], fresh[: newest.stop - size], rng)
        size = newest.stop
        fresh = operator.times(basis[newest])[0]
        projected[newest, :size] = fresh @ basis[:size].T
        fresh -= projected[newest, :size] @ basis[:size]
        if size < count:
            continue

        values, mixtures = eigh(projected[:size, :size], driver="evd")
        values, mixtures = values[::-1], mixtures.T[::-1]
        # Only the newest block has a product outside the basis, so it holds every residual.
        leaning = mixtures[:count, newest]
        residuals = np.sqrt(np.abs(np.sum(leaning @ (fresh @ fresh.T) * leaning, axis=1)))
        allowed = np.maximum(0.9 * RESIDUAL * values[:count], 10 * EPSILON * values[0])
        if (residuals <= allowed).all():
            return _verified(operator, values[:count], mixtures[:count] @ basis[:size], residuals)
        if size + block > len(basis) < width:
            kept = (count + size - block) // 2
            basis[:kept] = mixtures[:kept] @ basis[:size]
            projected[:kept, :kept], size = np.diag(values[:kept]), kept
    return None


def _verified(
    operator: GramOperator, values: Floats, vectors: Floats, residuals: Floats
) -> tuple[Floats, Floats, float] | None:
    """The result, once one more pass has checked any component too small for the recurrence."""
    zero = values <= _UNRESOLVED * values[0]
    if values[-1] < 1e-7 * values[0]:
        products, values = operator.times(vectors)
        residuals = np.linalg.norm(products - values[:, None] * vectors, axis=1)
        leak = 100 * EPSILON * values[0] / np.sqrt(values[~zero].min())
        if (np.sqrt(values[zero]) > min(leak, 1e-11) + 1e4 * EPSILON * np.sqrt(values[0])).any():
            return None
    residual = float((residuals[~zero] / values[~zero]).max(initial=0.0))
    values = np.where(zero, 0.0, values)
    order = np.argsort(-values, kind="stable")
    return (values[order], vectors[order], residual) if residual <= RESIDUAL else None


def _orthonormal_to(basis: Floats, rows: Floats, rng: np.random.Generator) -> Floats:
    """Orthonormal rows outside the basis: the span of `rows`, made up with random ones."""
    for _ in range(4):
        rows = np.linalg.qr(rows.T)[0].T
        overlaps = rows @ basis.T
        rows = rows - overlaps @ basis
        values, mixtures = np.linalg.eigh(rows @ rows.T)
        if values[0] > 0.25:
            return np.asarray(mixtures.T @ rows / np.sqrt(values)[:, None])
        rows, lost = mixtures.T @ rows, values < 1e-12
        rows[lost] = rng.standard_normal(rows[lost].shape)
    raise np.linalg.LinAlgError("the Lanczos basis lost its orthogonality")
