"""What `partial_fit` goes on from, in a pickle of 0.2.0."""

from typing import Any

from closefit.engine import Spectrum
from closefit.engine.gram.batches import Batches, Stage
from closefit.engine.gram.preconditioner import Preconditioner
from closefit.engine.gram.products import Products


def migrated(old: Any) -> Batches:
    """The batches in a pickle of 0.2.0, whose classes arrive as `saving.pickles.Relic`s."""
    if old.pending is None:
        return Batches(old.settled)
    transform, thin, pilot, budget = old.aimed  # its fields have other names, in the same order
    by = Preconditioner(*vars(transform).values())._replace(thin=thin)
    stage = Stage(by, Spectrum(*list(vars(pilot).values())[:5]), budget)
    return Batches(old.settled, stage, Products(*old.pending))
