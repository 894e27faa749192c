"""Reads a `PCA` off a spectrum, however that was found."""

import numpy as np

from closefit.engine import Request, Spectrum
from closefit.engine.vectors import complete, nonzero, orient
from closefit.methods import checks
from closefit.methods.pca.imputing import supports_covariance
from closefit.methods.pca.result import PCA


def model_of(
    spectrum: Spectrum, columns: tuple[str, ...], request: Request, k: int, ddof: float
) -> PCA:
    """The first k components of a spectrum, as a result."""
    centroid, width = spectrum.centroid, len(columns)
    root_dof = np.sqrt(checks.degrees_of_freedom(centroid, ddof))
    if request.standardised:  # the spectrum is then that of the correlation matrix
        scale, deviations = nonzero(spectrum.norms / root_dof), spectrum.singular
        spreads = np.sign(spectrum.norms)
    else:
        scale, deviations = np.ones(width), spectrum.singular / root_dof
        spreads = spectrum.norms / root_dof
    variances = np.pad(checks.squares(deviations), (0, max(k - len(deviations), 0)))
    components = spectrum.vectors
    whole = components.shape == (width, width) and supports_covariance(centroid.rows, width)
    dropped_components = orient(components[k:].copy()) if whole else None
    if spectrum.route == "scatter" and spectrum.rank + 1 < width and centroid.rows <= width:
        components = components[: spectrum.rank]  # the rest is arbitrary, so make it repeatable
    if len(components) > k:
        components = components[:k].copy()
    elif len(components) < k:
        components = np.vstack([components, complete(components, k)])
    return PCA(
        columns=columns,
        n=centroid.n,
        dropped=centroid.dropped,
        mean=centroid.high if request.centred else np.zeros(width),
        mean_low=centroid.low if request.centred else np.zeros(width),
        scale=scale,
        components=orient(components),
        variances=variances[:k],
        dropped_variances=variances[k : available(spectrum)],
        column_variances=np.square(spreads),
        rank=spectrum.rank,
        centered=request.centred,
        scaled=request.standardised,
        ddof=ddof,
        route=spectrum.route,
        residual=spectrum.residual,
        dropped_components=dropped_components,
    )


def available(spectrum: Spectrum) -> int:
    """min(n, m), where whole weights count as rows unless the data is very wide."""
    centroid = spectrum.centroid
    n = max(centroid.rows, int(centroid.weight) if spectrum.route == "scatter" else 0)
    return min(n, len(spectrum.norms))
