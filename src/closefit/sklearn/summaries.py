"""What `partial_fit` goes on from, after a `fit` or an old pickle."""

from typing import Any

import numpy as np

import closefit as cf
from closefit.engine import Centroid, Factor, Spectrum
from closefit.engine.gram.batches import Batches, Stage
from closefit.engine.gram.preconditioner import Preconditioner
from closefit.engine.gram.products import Products


def summary_of(model: cf.PCA) -> Factor:
    """The summary of the rows behind a model that has all its components, kept or not."""
    centroid = Centroid(int(model.n), float(model.n), 0, model.mean, model.mean_low)
    others, rank = model.dropped_components, model.rank
    axes = model.components if others is None else np.vstack([model.components, others])
    norms = np.sqrt(model.all_variances[:rank] * (model.n - model.ddof))
    return Factor(centroid, norms[:, None] * axes[:rank])


def migrated(old: Any) -> Batches:
    """The batches in a pickle of 0.2.0, whose classes arrive as `saving.pickles.Relic`s."""
    if old.pending is None:
        return Batches(old.settled)
    transform, thin, pilot, budget = old.aimed  # its fields have other names, in the same order
    by = Preconditioner(*vars(transform).values())._replace(thin=thin)
    stage = Stage(by, Spectrum(*list(vars(pilot).values())[:5]), budget)
    return Batches(old.settled, stage, Products(*old.pending))
