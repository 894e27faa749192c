"""Migrates the summary that `partial_fit` goes on from, in a pickle of 0.2.0."""

from typing import Any

from closefit.engine import Accumulator, Batches, Preconditioner, Spectrum
from closefit.engine.incremental import NarrowBatches, Stage

_SPECTRUM_FIELDS = 5
"""A pilot estimate needs only the first fields of a spectrum, up to its vectors."""


def migrated(old: Any) -> Batches:
    """The batches in a pickle of 0.2.0, whose classes arrive as `saving.pickles.Relic`s."""
    if old.pending is None:
        return NarrowBatches(old.settled)
    # The fields had other names then, but the same order.
    transform, thin, old_pilot, budget = old.aimed
    by = Preconditioner(*vars(transform).values())._replace(thin=thin)
    pilot = Spectrum(*list(vars(old_pilot).values())[:_SPECTRUM_FIELDS])
    rows, dropped, totals, *relative = old.pending
    pending = Accumulator(by, totals, rows, dropped, *relative)
    return NarrowBatches(old.settled, Stage(by, pilot, budget), pending)
