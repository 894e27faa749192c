"""Points that are too few, too thin or too symmetric to determine a shape."""

from dataclasses import replace

import numpy as np

from closefit.engine import TOLERANCE, Request, Spectrum, complete, decompose
from closefit.errors import ClosefitError
from closefit.runtime.memory import require_memory
from closefit.sources import Source
from closefit.types import Floats

ROUNDINGS = 100
"""Deviations of up to so many roundings of the coordinates are arithmetic, and not scatter."""

_FLAT_NAMES = {0: "point", 1: "line", 2: "plane"}
_ARRANGEMENTS = {0: "all in one place", 1: "collinear", 2: "coplanar"}


def name_of_flat(dim: int, width: int) -> str:
    """What a flat of this dimension is called, in a space of `width` dimensions."""
    if dim in _FLAT_NAMES:
        return _FLAT_NAMES[dim]
    if dim == width - 1:
        return "hyperplane"
    return f"flat of dimension {dim}"


def arrangement(rank: int) -> str:
    """How points lie that span only `rank` dimensions, such as "collinear"."""
    return _ARRANGEMENTS.get(rank, f"within a flat of dimension {rank}")


def undetermined(kind: str, reason: str, advice: str) -> ClosefitError:
    return ClosefitError(f"cannot fit a {kind}: {reason}. {advice}.")


def whole_spectrum(source: Source) -> Spectrum:
    """The SVD of the centred points, with an axis for every dimension even if points are fewer."""
    width = len(source.columns)
    require_memory(4 * width**2, f"the normals of a flat in {width:,} dimensions")
    spectrum = decompose(source, Request())
    if len(spectrum.vectors) == width:
        return spectrum
    vectors = np.vstack([spectrum.vectors, complete(spectrum.vectors, width)])
    singular = np.pad(spectrum.singular, (0, width - len(spectrum.singular)))
    return replace(spectrum, vectors=vectors, singular=singular)


def require_span(spectrum: Spectrum, dim: int, rounding: Floats) -> None:
    """Refuses points that have fewer than `dim` singular values above their `rounding`."""
    if not (spectrum.singular[:dim] <= rounding[:dim]).any():
        return
    rank = int(np.count_nonzero(spectrum.singular > rounding))
    width = len(spectrum.norms)
    if spectrum.centroid.rows > 1:
        found = f"the {spectrum.centroid.rows:,} points are {arrangement(rank)}"
    else:
        found = "there is only one point"
    raise undetermined(
        name_of_flat(dim, width),
        reason=f"{found}, as far as their stored digits tell",
        advice=f"Fit a {name_of_flat(rank, width)}, or add points off it",
    )


def is_unique(spectrum: Spectrum, dim: int, rounding: Floats) -> bool:
    """Whether the flat's last singular value exceeds the next by more than its `rounding`."""
    if dim == 0:
        return True
    gap = spectrum.singular[dim - 1] * (1 - TOLERANCE) - spectrum.singular[dim]
    return bool(gap > rounding[dim - 1])
