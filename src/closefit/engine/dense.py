"""Dense decompositions that keep the small singular values of badly scaled matrices."""

from contextlib import AbstractContextManager, nullcontext
from typing import cast

import numpy as np
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, lapack

from closefit.runtime.blas import serial_blas
from closefit.types import EPSILON, Floats
from . import tuning
from .vectors import nonzero

_PLAIN_SVD_RANGE = 300.0
"""The largest s1/sk at which the ordinary SVD's error, ε·s1, is far inside the promise."""
_LEAST_PIVOT = 8 * EPSILON
"""A smaller one is rounding, and dividing by it would multiply the rounding of later columns."""


def svd(matrix: Floats) -> tuple[Floats, Floats]:
    """One singular value per column, descending, and the right singular vectors as rows.

    Each value is good relative to itself if scaling rows and columns can make the matrix
    well conditioned (the Jacobi SVD of Drmač and Veselić, 2008). A column of zeros gets its
    own axis, exactly.
    """
    rows, width = matrix.shape
    live = matrix.any(axis=0)
    if not live.all():
        count = int(live.sum())
        values, vectors = np.zeros(width), np.zeros((width, width))
        if count:
            values[:count], vectors[:count, live] = svd(matrix[:, live])
        vectors[range(count, width), ~live] = 1.0
        return values, vectors
    if rows < width:
        matrix = np.vstack([matrix, np.zeros((width - rows, width))])
    if width > tuning.JACOBI_WIDTH:
        _, values, vectors = np.linalg.svd(matrix, full_matrices=False)
        if values[0] < _PLAIN_SVD_RANGE * values[-1]:
            return values, vectors
    # Jacobi rotations after row and column pivoting; no U, and no small value set to zero.
    values, _, vectors, work, _, failed = lapack.dgejsv(matrix, 2, 3, 0, 0, 0, 0)
    if failed:
        raise np.linalg.LinAlgError("the Jacobi SVD did not converge")
    return values * (work[0] / work[1]), vectors.T


def symmetric_svd(gram: Floats) -> tuple[Floats, Floats]:
    """What `svd` gives for a root of `gram`: quick, but with errors of ε·λ1 in each λ."""
    values, vectors = np.linalg.eigh(gram)
    return np.sqrt(np.maximum(values[::-1], 0.0)), vectors.T[::-1]


def leading_svd(gram: Floats, count: int) -> tuple[Floats, Floats]:
    """The same with all values, but only the first `count` vectors, in half the time."""
    width = len(gram)
    room, unit = 64 * width, gram.diagonal().max() or 1.0  # bisection squares the entries
    with serial_blas() if width <= tuning.THREADED_WIDTH else nullcontext():
        packed, diagonal, beside, scales, _ = lapack.dsytrd(gram / unit, lower=1, lwork=room)
        values = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")
        wanted = width - count, width - 1
        vectors = eigh_tridiagonal(diagonal, beside, select="i", select_range=wanted)[1]
        # The reflections that made the matrix tridiagonal leave its first row alone.
        vectors[1:] = lapack.dormqr("L", "N", packed[1:, :-1], scales, vectors[1:], room)[0]
    return np.sqrt(np.maximum(values[::-1] * unit, 0.0)), vectors.T[::-1]


def gram_root(gram: Floats, norms: Floats | None = None) -> Floats:
    """R with RᵀR = gram, by pivoted Cholesky of the matrix scaled to a unit diagonal.

    Where terms have cancelled, `norms` are the sizes that each column's errors go with. A column
    of mere rounding is then the last pivot, and cannot spoil the others.
    """
    norms = np.sqrt(np.maximum(gram.diagonal(), 0.0)) if norms is None else norms
    units = nonzero(norms)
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
