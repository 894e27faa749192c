"""A few leading components, by block Lanczos (Golub and Underwood, 1977).

The basis is reorthogonalised in full, and restarts are thick (Wu and Simon, 2000). Rounding hides
an eigenvalue far below the largest, so the large ones are locked and the search begins again.
"""

import numpy as np
from scipy.linalg import eigh

from closefit.types import Floats
from ..spectrum import Spectrum
from ..vectors import column_norms, complete, nonzero, norm
from .operator import GramOperator

RESIDUAL = 1e-6
BLOCK = 16
_RANGE = 1e-7
"""One search resolves the eigenvalues down to this share of its largest."""
_ZERO = 100.0
"""A singular value within this many roundings of the columns that it combines is zero."""


def basis_size(count: int, width: int, block: int = BLOCK) -> int:
    """The most vectors held: ample where they are short, and otherwise twice those wanted."""
    return min(max(2 * count + 3 * block, min(4 * count + 12 * block, 2**23 // width)), width)


def leading_spectrum(operator: GramOperator, count: int, passes: int) -> Spectrum | None:
    """The first `count` components, unless so many passes do not bring their residuals down."""
    width = len(operator.norms)
    locked, values, residual = np.empty((0, width)), np.empty(0), 0.0
    while wanted := count - len(locked):
        if not (found := _search(operator, locked, wanted, passes)):
            return None
        ritz, vectors, residuals = found
        resolved = ritz > _RANGE * ritz[0]
        if resolved.all() and not len(locked):
            return operator.spectrum(ritz, vectors, "iterative", float((residuals / ritz).max()))

        vectors = _outside(locked, vectors[: max(resolved.sum(), 1)])
        products, squares = _deflated_times(operator, locked, vectors)
        zero = np.sqrt(squares) <= _ZERO * operator.rounding(vectors)
        if zero.all():
            if not operator.is_exhausted_by(values, locked):
                return None
            locked = np.vstack([locked, complete(locked, count)])
            values = np.pad(values, (0, wanted))
            break
        errors = column_norms((products - squares[:, None] * vectors).T) / nonzero(squares)
        if not (sound := np.logical_and.accumulate((errors <= RESIDUAL) & ~zero)).any():
            return None
        # The product has less of the smaller components in it than the vector had.
        for product in products[sound]:
            rest = _outside(locked, product[None])
            locked = np.vstack([locked, rest / norm(rest[0])])
        values, residual = np.append(values, squares[sound]), max(residual, errors[sound].max())
    order = np.argsort(-values, kind="stable")
    return operator.spectrum(values[order], locked[order], "iterative", float(residual))


def _outside(locked: Floats, rows: Floats) -> Floats:
    """The rows less their parts along locked ones. Twice leaves a huge column its tiny weight."""
    for _ in range(2 if len(locked) else 0):
        rows = rows - rows @ locked.T @ locked
    return rows


def _deflated_times(operator: GramOperator, locked: Floats, rows: Floats) -> tuple[Floats, Floats]:
    products, squares = operator.times(_outside(locked, rows))
    return _outside(locked, products), squares


def _search(
    operator: GramOperator, locked: Floats, count: int, passes: int
) -> tuple[Floats, Floats, Floats] | None:
    found = _lanczos(operator, locked, count, BLOCK, passes)
    # A block of b vectors sees only b copies of a tied eigenvalue, so there may be more.
    if found and count > BLOCK and _has_block_of_ties(found[0]):
        return _lanczos(operator, locked, count, count, passes)
    return found


def _has_block_of_ties(values: Floats) -> bool:
    first, last = values[:-BLOCK], values[BLOCK - 1 : -1]
    return bool(((last > (1 - 1e-4) * first) & (last > _RANGE * values[0])).any())


def _lanczos(
    operator: GramOperator, locked: Floats, count: int, block: int, passes: int
) -> tuple[Floats, Floats, Floats] | None:
    """Ritz values, vectors and residuals, once those that can be resolved have converged."""
    width, rng = len(operator.norms), np.random.default_rng(0)
    basis = np.empty((basis_size(count, width, block), width))
    projected, size = np.zeros((len(basis),) * 2), 0
    fresh = rng.standard_normal((block, width))
    noise = (_ZERO * operator.rounding(_outside(locked, fresh)).min()) ** 2 / width
    for _ in range(passes):
        newest = slice(size, min(size + block, len(basis)))
        basis[newest] = _orthonormal_to(basis[:size], fresh[: newest.stop - size], rng)
        size = newest.stop
        fresh = _deflated_times(operator, locked, basis[newest])[0]
        projected[newest, :size] = fresh @ basis[:size].T
        fresh -= projected[newest, :size] @ basis[:size]
        if size < count:
            continue

        values, mixtures = eigh(projected[:size, :size], driver="evd")
        values, mixtures = values[::-1], mixtures.T[::-1]
        # Only the newest block has a product outside the basis, so it holds every residual.
        leaning = mixtures[:count, newest]
        unit = max(values[0], 1e-300)  # keeps the squares in range
        overlaps = (fresh / unit) @ (fresh / unit).T
        residuals = unit * np.sqrt(np.abs(np.sum(leaning @ overlaps * leaning, axis=1)))
        allowed = 0.9 * RESIDUAL * values[:count].clip(min=_RANGE * values[0])
        if (residuals <= np.maximum(allowed, noise)).all():
            return values[:count], mixtures[:count] @ basis[:size], residuals
        if size + block > len(basis) < width:
            kept = (count + size - block) // 2
            basis[:kept] = mixtures[:kept] @ basis[:size]
            projected[:kept, :kept], size = np.diag(values[:kept]), kept
    return None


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
