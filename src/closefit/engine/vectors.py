"""Norms, signs and angles of vectors."""

import numpy as np
from scipy.linalg import qr

from closefit.runtime.threads import run_all
from closefit.types import Floats

TIED = 1e-6
"""Entries within this of a vector's largest, relatively, are tied for deciding its sign."""


def column_norms(matrix: Floats) -> Floats:
    """The norm of each column, also where its squares leave the range of float64."""
    norms: Floats = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    if norms.size and not (norms.min() > 1e-140 and norms.max() < 1e140):
        units = nonzero(np.abs(matrix).max(axis=0, initial=0.0))
        norms = units * np.sqrt(np.square(matrix / units).sum(axis=0))
    return norms


def nonzero(divisors: Floats) -> Floats:
    """Divisors that leave a column of zeros alone."""
    return np.where(divisors > 0, divisors, 1.0)


def norm(vector: Floats) -> float:
    """`column_norms` for one vector."""
    return float(column_norms(vector[:, None])[0])


def complete(vectors: Floats, count: int) -> Floats:
    """The rows that have to be added to these orthonormal ones to make `count`."""
    known, width = vectors.shape
    if known >= count:
        return vectors[:0]
    # Any `count` axes hold `count - known` directions orthogonal to the known rows.
    some = vectors[:, : count + 4096]
    axes = np.argsort(np.einsum("ij,ij->j", some, some), kind="stable")[:count]
    within = qr(vectors[:, axes].T)[0][:, known:] if known else np.eye(count)
    added = np.zeros((count - known, width))
    added[:, axes] = within.T
    return added


def orient(vectors: Floats) -> Floats:
    """Makes each row's largest entry positive, in place. The first entry wins a near tie."""
    step = 2**18 // vectors.shape[1] + 1

    def orient_some(start: int) -> None:
        rows = vectors[start : start + step]
        sizes = np.abs(rows)
        deciding = (sizes >= (1 - TIED) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
        rows *= np.sign(rows[np.arange(len(rows)), deciding])[:, None]
        rows += 0.0  # no negative zeros

    run_all(orient_some, range(0, len(vectors), step))
    return vectors


def orthonormal(rows: Floats) -> Floats:
    """Orthonormal rows, of which the first j span what the first j given ones do."""
    return np.ascontiguousarray(np.linalg.qr(rows.T)[0].T)


def largest_angle(a: Floats, b: Floats) -> float:
    """In radians, between the spans of two sets of as many orthonormal rows."""
    return float(np.arccos(min(np.linalg.svd(a @ b.T, compute_uv=False)[-1], 1.0)))
