"""The SVD of a source, and nothing else. Nothing here knows a file, a frame or a column name."""

from .centroid import Centroid, two_sum
from .dense import blas_for, svd, symmetric_svd, triangle_of
from .factor import Factor, Summarised
from .select import decompose, decompose_factor, nothing_left, summarise
from .spectrum import Request, Spectrum
from .vectors import column_norms, complete, nonzero, orient

__all__ = [
    "Centroid", "Factor", "Request", "Spectrum", "Summarised", "blas_for", "column_norms",
    "complete", "decompose", "decompose_factor", "nonzero", "nothing_left", "orient", "summarise",
    "svd", "symmetric_svd", "triangle_of", "two_sum",
]  # fmt: skip
