"""A second look at the rows, along only those components that their Gram matrix left in doubt."""

import math
from dataclasses import replace

import numpy as np

from closefit.sources import Source
from closefit.types import EPSILON, Floats
from ..centroid import degrees_of_freedom
from ..dense import gram_root, judged_svd, without_leak
from ..gram.accumulator import Accumulator, accumulate
from ..spectrum import Request, Spectrum
from ..vectors import column_norms
from .estimate import Estimate, product_error, root_error
from .pilot import precondition
from .solving import recentred

_CAUTION = 1.2  # measuring components this close to missing the promise too may save a round


def second_look(source: Source, first: Estimate, request: Request) -> Estimate:
    """Keeps the accurate components, and decomposes the rows' coordinates along the others."""
    pilot, noise = first.spectrum, first.noise()
    scales = request.error_scales(pilot.singular, ~noise)
    inaccurate = _CAUTION * first.squaring_error > math.sqrt(request.tolerance) * scales
    thin = np.logical_or.accumulate(inaccurate | noise)  # the first in doubt, and all after it
    if thin.all():
        return first
    # A zero shows only once the leak of the others is measured, which doubles the cost.
    may_be_zero = noise & (first.squaring_error > 0)
    crossed = may_be_zero[: request.leading].any()
    denoised = replace(pilot, singular=np.where(noise, 0.0, pilot.singular))
    sums = accumulate(
        source,
        precondition(denoised, request, thin=thin),
        expected_rows=pilot.centroid.rows,
        part="crossed" if crossed else "thin",
        has_missing=pilot.centroid.dropped > 0,
    )
    if not np.isfinite(sums.totals).all():
        return first
    return _with_thin_components(first, sums, request)


def _with_thin_components(first: Estimate, sums: Accumulator, request: Request) -> Estimate:
    """An estimate whose last components come from the sums of the preconditioned columns."""
    pilot, by = first.spectrum, sums.by
    count = len(by.directions)
    kept = len(pilot.singular) - count
    thick = pilot.singular[:kept]
    thick_errors, thin_errors = first.squaring_error[:kept], first.squaring_error[kept:]

    lengths = column_norms((by.directions * pilot.units).T)
    gram, leak = _deflated_gram(sums.gram(request.centred), pilot, lengths)
    norms = np.sqrt(sums.gram(centred=False)[-count:].diagonal()) / lengths
    root = gram_root(gram, norms)
    rank = degrees_of_freedom(pilot.centroid.rows, request.centred)
    wanted = min(request.leading or len(pilot.singular), rank)
    singular, rotation, thin_svd_errors = judged_svd(root, max(wanted - kept, 1))
    centroid = recentred(pilot.centroid, sums.means, by, pilot)
    singular = np.minimum.accumulate(np.concatenate([thick, singular]))
    vectors = without_leak(pilot.vectors, leak, rotation)

    precision = math.sqrt(request.squaring_error * EPSILON)
    own_errors = np.maximum(precision * norms, root_error(root, gram))
    leaked = thin_errors * np.linalg.norm(thick_errors / thick)
    if leak is not None:  # only the rounding of the measured leak is left
        leaked *= precision
    squaring_errors = column_norms((rotation * np.hypot(own_errors, leaked)).T)
    product_errors = product_error(by, pilot.norms, rotation / lengths)
    errors = pilot.errors
    if errors is not None:
        errors = np.concatenate([errors[:kept], thin_svd_errors])
    return Estimate(
        Spectrum(centroid, pilot.norms, pilot.units, singular, vectors, errors=errors),
        squaring_error=np.concatenate([thick_errors, squaring_errors]),
        product_error=np.concatenate([np.zeros(kept), product_errors]),
    )


def _deflated_gram(
    products: Floats, pilot: Spectrum, lengths: Floats
) -> tuple[Floats, Floats | None]:
    """The Gram matrix along the thin components, and the leak that was taken out of it, if any.

    The *leak* is the regression of the thin components' scores on the thick ones' scores. It is
    known if `products` has the crossed part. `lengths` are those of the thin directions.
    """
    count = len(lengths)
    crossed, own = products[:-count], products[-count:]
    gram = own / lengths / lengths[:, None]
    if not len(crossed):
        return gram, None
    thick = pilot.singular[:-count]
    across = pilot.vectors[:-count] / pilot.units @ crossed
    leak = across.T / lengths[:, None] / thick**2
    gram -= (leak * thick) @ (leak * thick).T
    return gram, leak
