"""Dense decompositions that keep the small singular values of badly scaled matrices."""

from typing import cast

import numpy as np
from scipy.linalg import eigh, lapack, qr

from closefit.types import EPSILON, Floats

_JACOBI_IS_CHEAP = 24
_PLAIN_SVD_RANGE = 300.0
"""The largest s1/sk at which the ordinary SVD's error, ε·s1, is far inside the promise."""


def column_lengths(matrix: Floats) -> Floats:
    """The norm of each column, also where its squares leave the range of float64."""
    lengths: Floats = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    if lengths.size and not (lengths.min() > 1e-140 and lengths.max() < 1e140):
        units = nonzero(np.abs(matrix).max(axis=0, initial=0.0))
        lengths = units * np.sqrt(np.square(matrix / units).sum(axis=0))
    return lengths


def nonzero(divisors: Floats) -> Floats:
    """Divisors that leave a column of zeros alone."""
    return np.where(divisors > 0, divisors, 1.0)


def svd(matrix: Floats) -> tuple[Floats, Floats]:
    """One singular value per column, descending, and the right singular vectors as rows.

    Each value is good relative to itself if scaling rows and columns can make the matrix
    well conditioned. A column of zeros gets its own axis, exactly.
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
    if width > _JACOBI_IS_CHEAP:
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
    values, vectors = eigh(gram, driver="evd", check_finite=False)
    return np.sqrt(np.maximum(values[::-1], 0.0)), vectors.T[::-1]


def gram_root(gram: Floats) -> Floats:
    """R with RᵀR = gram, by pivoted Cholesky of the matrix scaled to a unit diagonal."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), 0.0))
    units = nonzero(lengths)
    factor, pivots, rank, _ = lapack.dpstrf(gram / units / units[:, None], tol=EPSILON)
    root = np.empty((rank, len(gram)))
    root[:, pivots - 1] = np.triu(factor[:rank])
    return root * lengths


def compress(rows: Floats) -> Floats:
    """At most as many rows as columns, with the same Gram matrix."""
    return rows if len(rows) <= rows.shape[1] else triangle_of(rows)


def triangle_of(rows: Floats) -> Floats:
    """The R of a QR decomposition."""
    return cast(Floats, np.linalg.qr(rows, mode="r"))


def complete(vectors: Floats, count: int) -> Floats:
    """The rows that have to be added to these orthonormal ones to make `count`."""
    known, width = vectors.shape
    if known >= count:
        return vectors[:0]
    # Any `count` axes hold `count - known` directions orthogonal to the known rows.
    axes = np.argsort(np.einsum("ij,ij->j", vectors, vectors), kind="stable")[:count]
    within = qr(vectors[:, axes].T)[0][:, known:] if known else np.eye(count)
    added = np.zeros((count - known, width))
    added[:, axes] = within.T
    return added


def orient(vectors: Floats) -> Floats:
    """Makes each row's largest entry positive, in place. The first entry wins a near tie."""
    step = 2**17 // vectors.shape[1] + 1
    for start in range(0, len(vectors), step):
        rows = vectors[start : start + step]
        sizes = np.abs(rows)
        deciding = (sizes >= (1 - 1e-6) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
        rows *= np.sign(rows[np.arange(len(rows)), deciding])[:, None]
        rows += 0.0  # no negative zeros
    return vectors
