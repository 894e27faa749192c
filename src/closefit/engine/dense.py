"""Dense decompositions that keep the small singular values of badly scaled matrices."""

from contextlib import AbstractContextManager, nullcontext
from typing import cast

import numpy as np
from scipy.linalg import lapack

from closefit.runtime.blas import serial_blas
from closefit.types import EPSILON, Floats, Mask
from . import tuning
from .gram.accumulator import gram_of
from .vectors import nonzero

_RESOLVED = 0.01
"""From this share of the largest singular value up, `eigh` finds a component well enough."""
_ROUGH = 1e-5
"""From this share up, it gives six digits, which will do for a component that is not wanted."""
_GRADING = 1e18
"""The range of the columns' squares up to which deflation is as accurate as the Jacobi SVD."""
_LEAST_PIVOT = 8 * EPSILON
"""A smaller one is rounding, and dividing by it would multiply the rounding of later columns."""


def svd(
    matrix: Floats, leading: int | None = None, rough: tuple[Floats, Floats] | None = None
) -> tuple[Floats, Floats]:
    """One singular value per column, descending, and the right singular vectors as rows.

    Each of the `leading` values is good relative to itself if scaling rows and columns can make
    the matrix well conditioned. A column of zeros gets its own axis, exactly. `rough` is the
    `symmetric_svd` of the Gram matrix, if that is at hand.
    """
    rows, width = matrix.shape
    if width > tuning.JACOBI_WIDTH or matrix.size > tuning.TINY_VALUES:
        with np.errstate(over="ignore", invalid="ignore"):
            gram = None if rough else gram_of(matrix)
            squares = np.vecdot(matrix.T, matrix.T) if gram is None else gram.diagonal()
        wanted, most = min(leading or width, width), float(squares.max())
        if 1e-200 < most < min(_GRADING * float(np.sort(squares)[-wanted]), 1e200):
            values, vectors = rough or symmetric_svd(cast(Floats, gram))
            # Equal terms can cost a Gram matrix a hundred roundings of its diagonal.
            least = max(3 * _RESOLVED * values[0], 0.1 * most**0.5)
            if values[wanted - 1] > least and values[-1] > _ROUGH * values[0]:
                return values, vectors
            return _deflated(matrix, values, vectors)
    if not (live := cast(Mask, matrix.any(axis=0))).all():
        return _with_dead_columns(live, svd(matrix[:, live], leading) if live.any() else None)
    return _jacobi_svd(triangle_of(matrix) if rows > 2 * width + 1 else matrix)


def _deflated(matrix: Floats, values: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """Measures the components that `eigh` resolves again, and decomposes what they leave."""
    kept, turned = int(np.count_nonzero(values > _RESOLVED * values[0])), vectors @ matrix.T
    thick, thin = turned[:kept], turned[kept:]
    values = np.sqrt(squares := np.vecdot(thick, thick))
    if len(thin):
        leak = thin @ thick.T / squares
        rest, rotation = svd((thin - leak @ thick).T)
        values, vectors = np.concatenate([values, rest]), without_leak(vectors, leak, rotation)
    values[len(matrix) :] = 0.0
    return np.minimum.accumulate(values), vectors


def without_leak(vectors: Floats, leak: Floats | None, rotation: Floats) -> Floats:
    """The last vectors less their small shares of the others, and then rotated among themselves."""
    thick, thin = vectors[: -len(rotation)], vectors[-len(rotation) :]
    if leak is not None:
        thick, thin = thick + leak.T @ thin, thin - leak @ thick
    return np.vstack([thick, rotation @ thin])


def _jacobi_svd(matrix: Floats) -> tuple[Floats, Floats]:
    """That of Drmač and Veselić (2008): slow, but at ease with columns of any size."""
    rows, width = matrix.shape
    if rows < width:
        matrix = np.vstack([matrix, np.zeros((width - rows, width))])
    # Rows and columns are pivoted, and no small value is set to zero.
    with scipy_alone(width):
        values, _, vectors, work, _, failed = lapack.dgejsv(matrix, 2, 3, 0, 0, 0, 0)
    if failed:
        raise np.linalg.LinAlgError("the Jacobi SVD did not converge")
    return values * (work[0] / work[1]), vectors.T


def _with_dead_columns(live: Mask, part: tuple[Floats, Floats] | None) -> tuple[Floats, Floats]:
    count, width = int(live.sum()), len(live)
    values, vectors = np.zeros(width), np.zeros((width, width))
    if part:
        values[:count], vectors[:count, live] = part
    vectors[range(count, width), ~live] = 1.0
    return values, vectors


def symmetric_svd(gram: Floats) -> tuple[Floats, Floats]:
    """What `svd` gives for a root of `gram`: quick, but with errors of ε·λ1 in each λ."""
    if not (live := gram.diagonal() != 0).all():
        part = symmetric_svd(gram[np.ix_(live, live)]) if live.any() else None
        return _with_dead_columns(live, part)
    values, vectors = np.linalg.eigh(gram)
    return np.sqrt(np.maximum(values[::-1], 0.0)), np.ascontiguousarray(vectors.T[::-1])


def gram_root(gram: Floats, norms: Floats | None = None) -> Floats:
    """R with RᵀR = gram, by pivoted Cholesky of the matrix scaled to a unit diagonal.

    Where terms have cancelled, `norms` are the sizes that each column's errors go with. A column
    of mere rounding is then the last pivot, and cannot spoil the others.
    """
    norms = np.sqrt(np.maximum(gram.diagonal(), 0.0)) if norms is None else norms
    units = nonzero(norms)
    with scipy_alone(len(gram)):
        factor, pivots, rank, _ = lapack.dpstrf(gram / units / units[:, None], tol=_LEAST_PIVOT)
    root = np.empty((rank, len(gram)))
    root[:, pivots - 1] = np.triu(factor[:rank])
    return root * norms


def compress(rows: Floats) -> Floats:
    """At most as many rows as columns, with the same Gram matrix."""
    return rows if len(rows) <= rows.shape[1] else triangle_of(rows)


def triangle_of(rows: Floats) -> Floats:
    """The R of a QR decomposition."""
    if not 0 < rows.size <= tuning.TINY_VALUES:
        return cast(Floats, np.linalg.qr(rows, mode="r"))
    triangle: Floats = lapack.dgeqrf(rows)[0][: rows.shape[1]]
    for i in range(1, len(triangle)):
        triangle[i, :i] = 0.0
    return triangle


def blas_for(width: int) -> AbstractContextManager[object]:
    """The BLAS threads for work on width × width matrices."""
    return serial_blas() if width in tuning.SERIAL_WIDTHS else nullcontext()


def scipy_alone(width: int) -> AbstractContextManager[object]:
    """SciPy has BLAS threads of its own, which would fight NumPy's for the cores."""
    return serial_blas() if 4 < width <= 2 * tuning.THREADED_WIDTH else nullcontext()


def is_well_conditioned(gram: Floats, least: float) -> bool:
    """Whether the matrix, scaled to a unit diagonal, has no eigenvalue below `least`."""
    units = nonzero(np.sqrt(gram.diagonal()))
    shifted = gram / units / units[:, None]
    np.fill_diagonal(shifted, 1 - least)
    with scipy_alone(len(gram)):
        return not lapack.dpotrf(shifted.T, overwrite_a=True)[1]
