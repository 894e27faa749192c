"""Norms, signs and angles of vectors."""

import numpy as np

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
    some = vectors[:, : count + 4096]
    covered = np.einsum("ij,ij->j", some, some)
    if count == known + 1:  # what centring costs wide data: the axis least in the span, less that
        rest = np.eye(1, width, int(covered.argmin()))
        for _ in range(2):
            rest -= rest @ vectors.T @ vectors
        return rest / norm(rest[0])
    # Any `count` axes hold `count - known` directions orthogonal to the known rows.
    axes = np.argsort(covered, kind="stable")[:count]
    within = np.linalg.qr(vectors[:, axes].T, "complete")[0][:, known:] if known else np.eye(count)
    added = np.zeros((count - known, width))
    added[:, axes] = within.T
    return added


def orient(vectors: Floats) -> Floats:
    """Makes each row's largest entry positive, in place. The first entry wins a near tie."""
    step = 2**17 // vectors.shape[1] + 1
    if len(vectors) > step:
        run_all(orient, (vectors[start : start + step] for start in range(0, len(vectors), step)))
        return vectors
    sizes = np.abs(vectors)
    deciding = (sizes >= (1 - TIED) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    vectors *= np.sign(vectors[np.arange(len(vectors)), deciding])[:, None]
    vectors += 0.0  # no negative zeros
    return vectors


def orthonormal(rows: Floats) -> Floats:
    """Orthonormal rows, of which the first j span what the first j given ones do."""
    return np.ascontiguousarray(np.linalg.qr(rows.T)[0].T)


def largest_angle(a: Floats, b: Floats) -> float:
    """In radians, between the spans of two sets of as many orthonormal rows."""
    return float(np.arccos(min(np.linalg.svd(a @ b.T, compute_uv=False)[-1], 1.0)))
