"""Pearson's theorem (1901): the closest flat passes through the mean, along the first components.

Let X be the points less their mean, and let XᵀX have the eigenvalues λ1 ≥ … ≥ λm and the
eigenvectors q1 … qm. The closest flat of dimension d is spanned by q1 … qd. Its normals are the
other eigenvectors, and its sum of squared distances is the sum of their eigenvalues. It is unique
only if λd > λd+1.
"""

import math
from typing import NamedTuple

from closefit.engine import Centroid, orient
from closefit.sources import Source
from closefit.types import Floats
from .degeneracy import is_unique, require_span, whole_spectrum


class FlatFit(NamedTuple):
    """The closest flat of dimension d in m dimensions."""

    centroid: Centroid
    basis: Floats  # (d, m)
    normals: Floats  # (m − d, m)
    spreads: Floats  # (m,) the points' RMS extent along each, √(λ / n)
    unique: bool


def solve(source: Source, dim: int) -> FlatFit:
    """The flat of dimension `dim` with the least sum of squared distances from the rows."""
    spectrum = whole_spectrum(source)
    axes = orient(spectrum.vectors)
    rounding = abs(axes) @ spectrum.storage_noise(source.schema.epsilon)
    require_span(spectrum, dim, rounding)
    return FlatFit(
        centroid=spectrum.centroid,
        basis=axes[:dim],
        normals=axes[dim:],
        spreads=spectrum.singular / math.sqrt(spectrum.centroid.weight),
        unique=is_unique(spectrum, dim, rounding),
    )
