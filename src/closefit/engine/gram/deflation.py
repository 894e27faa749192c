"""A second look at the rows, along only those components that their Gram matrix left in doubt."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from closefit.sources import Block, Source
from closefit.types import EPSILON, Floats
from .. import tuning
from ..dense import gram_root, svd, without_leak
from ..spectrum import Request, Spectrum
from ..vectors import column_norms
from .estimate import Estimate, misfits_of, product_error
from .preconditioner import Preconditioner, precondition
from .products import compiled_gram, is_compiled, sums_of_products
from .solving import recentred

_CAUTION = 1.2


def second_look(source: Source, first: Estimate, request: Request) -> Estimate:
    """Keeps the accurate components, and decomposes the rows' coordinates along the others."""
    pilot, errors, noise = first.spectrum, first.squaring_error, first.noise()
    allowed = math.sqrt(request.tolerance) * request.error_scales(pilot.singular, ~noise)
    thin = np.logical_or.accumulate((_CAUTION * errors > allowed) | noise)
    kept, width = int(np.count_nonzero(~thin)), len(thin)
    if not kept:
        return first
    # A zero shows only once the leak of the others is measured, which doubles the cost.
    crossed = bool((noise & (errors > 0))[: request.leading].any())
    by = precondition(replace(pilot, singular=pilot.singular * ~noise), request, thin=thin)
    compiled = not crossed and is_compiled(by, pilot.centroid.rows)
    of_block = partial(
        _products, by=by, crossed=crossed, compiled=compiled, has_gaps=pilot.centroid.dropped > 0
    )
    sums, gram, *others = source.fold(
        of_block, _plus, bulky=width > tuning.THREADED_WIDTH and not compiled
    )
    if not np.isfinite(gram).all():
        return first

    lengths, means = column_norms((by.directions * pilot.units).T), sums[0] / pilot.centroid.weight
    measured, centre = np.sqrt(gram.diagonal()) / lengths, means * request.centred
    gram = (gram - sums.T * centre) / lengths / lengths[:, None]
    leak, thick = None, pilot.singular[:kept]
    if crossed:
        across = pilot.vectors[:kept] / pilot.units @ (others[1] - others[0].T * centre)
        leak = across.T / lengths[:, None] / thick**2
        gram -= (leak * thick) @ (leak * thick).T
    root = gram_root(gram, measured)
    wanted = min(request.leading or width, pilot.centroid.rows - request.centred)
    singular, rotation = svd(root, max(wanted - kept, 1))

    precision = math.sqrt(request.squaring_error * EPSILON)
    own_errors = np.maximum(precision * measured, misfits_of(root, gram))
    leaked = errors[kept:] * np.linalg.norm(errors[:kept] / thick) * (precision if crossed else 1.0)
    squaring = column_norms((rotation * np.hypot(own_errors, leaked)).T)
    spectrum = Spectrum(
        recentred(pilot.centroid, means, by, pilot),
        pilot.norms,
        pilot.units,
        np.minimum.accumulate(np.concatenate([thick, singular])),
        without_leak(pilot.vectors, leak, rotation),
    )
    return Estimate(
        spectrum,
        np.concatenate([errors[:kept], squaring]),
        np.concatenate([np.zeros(kept), product_error(by, pilot.norms, rotation / lengths)]),
    )


def _products(
    block: Block, by: Preconditioner, crossed: bool, compiled: bool, has_gaps: bool
) -> list[Floats]:
    """The sums and the products of the thin columns, and if `crossed` those with the others."""
    if compiled and (found := compiled_gram(block, by, thin_only=True)):
        return [found[0][:1, 1:], found[0][1:, 1:]]
    pairs = [(0, 2), (2, 2), (0, 1), (1, 2)][: 4 if crossed else 2]
    return sums_of_products(
        block.complete() if has_gaps or block.weights is not None else block, by, pairs
    )


def _plus(a: list[Floats], b: list[Floats]) -> list[Floats]:
    return list(map(np.add, a, b)) or a or b
