"""`relations`: an eigenvalue at or near zero is an equation that the rows obey."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from closefit import arguments
from closefit.engine import Factor, Request, Spectrum, Summarised, blas_for, decompose
from closefit.errors import ClosefitError
from closefit.sources import Block, Derived, Schema, Source, with_labels
from closefit.sources.head import head_of
from closefit.sources.source import Held
from closefit.transforms import Steps
from closefit.types import Columns, Data, Missing
from ..checks import column_errors
from ..preprocessing import open_preprocessed, saved_steps
from .bad_cells import Found, Screen, trimmed
from .forms import equation
from .laws import Laws
from .result import Relations

_STANDARDISED = Request(standardised=True)
_MOST_BAD = 0.19
"""Beyond this share, the rows that break an equation are another regime and no mishaps."""

Finder = Callable[[Spectrum], Relations]


def relations(
    data: Data,
    *,
    tolerance: float | None = None,
    error_sd: ArrayLike | Mapping[str, float] | None = None,
    preprocess: Steps = None,
    weights: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
) -> Relations:
    """Finds short, independent linear equations that the rows obey (Hawkins, 1973).

    Rows with a bad cell are left out and named.

    Args:
        data: n rows of m columns.
        tolerance: Count only the equations that leave a standard deviation below this, with the
            columns standardised and the coefficients of unit length. By default those below 0.05
            count, and so do those below a clear gap in the spectrum.
        error_sd: The standard deviation of each column's error, with 0 for an exact column:
            m numbers, or a dict by name. Those that are not given are estimated.
        preprocess: With "log", the equations are power laws, and `error_sd` is relative.

    The other arguments mean what they do in `pca`.

    Returns:
        The equations, of which there may be none.

    Raises:
        ClosefitError: If a column is not there, or too few complete rows are left.

    Examples:
        >>> a, b = np.random.default_rng(0).normal(size=(2, 50))
        >>> cf.relations(np.c_[a, b, a + 2 * b])[0].simple
        'x3 = x1 + 2·x2'
    """
    tolerance = None if tolerance is None else arguments.share("tolerance", tolerance)
    source, steps = open_preprocessed(data, preprocess, columns, exclude, weights, missing)
    errors = column_errors(error_sd, source.columns, np.nan)
    if (errors == 0).all():
        raise ClosefitError("every column is said to be exact. Leave out the error scales.")

    def find(spectrum: Spectrum) -> Relations:
        return Laws(spectrum, source.schema, tolerance, errors, steps.logarithmic).relations()

    if isinstance(source, Summarised):
        return replace(find(decompose(source, _STANDARDISED)), notes=source.schema.notes())
    found, sample = _of_rows(source, find)
    hint = None if steps.steps or not all(r.constant for r in found) else _power_law(sample, source)
    found = _without_idle_rows(found, sample)
    return replace(
        found, power_law=hint, notes=source.schema.notes() + found.notes, **saved_steps(steps)
    )


def _without_idle_rows(found: Relations, sample: Block) -> Relations:
    """A plant that stands still reads exact zeros, which would make its meters seem better."""
    noisy = found._matrix[[not relation.exact for relation in found]].any(axis=0)
    idle = (
        float(np.mean(~sample.floats()[:, noisy].any(axis=1))) if noisy.any() and len(sample) else 0
    )
    if not 0.02 < idle < 1:
        return found
    note = f"In {idle:.0%} of the rows every term is 0. The limits for alarms are for the others."
    return replace(found, residual_root=found._root / np.sqrt(1 - idle), notes=(*found.notes, note))


def _of_rows(source: Source, find: Finder) -> tuple[Relations, Block]:
    """The relations without bad cells, and a sample of the rows."""
    width = len(source.columns)
    named = with_labels(source, source.schema.row_name)
    if not source.traits.repeatable:
        head = head_of(named)
        if head.rest:
            return _in_one_pass(head.rest, head.rows, find), head.rows
        held, sample = Held(source, head.rows), head.rows
        found = _without_bad_cells(decompose(held, _STANDARDISED), held, held, sample, find)
        return replace(found, dropped=head.dropped), sample
    whole = decompose(source, _STANDARDISED)  # first, since it refuses what is too large
    sample = source.pilot(Block.usable, max(2000, 5 * width))
    return _without_bad_cells(whole, source, named, sample, find), sample


def _without_bad_cells(
    whole: Spectrum, source: Source, named: Source, sample: Block, find: Finder
) -> Relations:
    """Bad cells may hide an equation, so the search may start from a trimmed sample."""
    plain, rows = find(whole), whole.centroid.rows
    if len(sample) < 2 * len(sample.columns) + 10:
        return plain
    with blas_for(len(source.columns)):
        core = trimmed(sample)
    found, left_out = plain, None
    if core.centroid.rows < len(sample) or rows > len(sample):
        found = cleaner if _is_tighter(cleaner := find(core), plain) else plain
    for _ in range(3):
        if not found:
            return plain
        screen = Screen.of(found, sample, rows)
        bad = named.fold(screen.named, Found.plus)
        if not bad.rows:
            return plain
        if bad.rows > _MOST_BAD * rows:
            return replace(plain, notes=(_too_many(bad, rows),))
        if left_out == bad.rows:
            break
        found, left_out = (
            find(decompose(Derived(source, screen.without_bad), _STANDARDISED)),
            bad.rows,
        )
        if rows > 10 * len(sample):  # where a further pass would cost more than it changes
            break
    return replace(found, bad_cells=bad.cells, bad_rows=bad.rows)


def _too_many(bad: Found, rows: int) -> str:
    ((columns, _),) = Counter(cell.columns for cell in bad.cells).most_common(1)
    return (
        f"{bad.rows / rows:.0%} of the rows break an equation that the others obey, most often in "
        f"{' or '.join(columns[:4])}. They are too many for bad cells, so all rows were fitted."
    )


def _is_tighter(these: Relations, those: Relations) -> bool:
    own, others = ([r.tightness for r in each if not r.constant] for each in (these, those))
    return any(a < 0.85 * b for a, b in zip(own, [*others, np.inf], strict=False))


def _in_one_pass(stream: Source, head: Block, find: Finder) -> Relations:
    """The first rows give the equations by which all are screened."""
    held = Held(stream, head)
    first = _without_bad_cells(decompose(held, _STANDARDISED), held, held, head, find)
    if not first:
        return find(decompose(stream, _STANDARDISED))
    screen = Screen.of(first, head, 1e3 * len(head))

    def parts(block: Block) -> tuple[Factor, Factor, Found]:
        odd = block.take(bad := screen.bad(block))
        return Factor.of(block.take(~bad)), Factor.of(odd), screen.blamed(odd)

    good, others, bad = stream.fold(parts, lambda a, b: (a[0] + b[0], a[1] + b[1], a[2].plus(b[2])))
    if not 0 < bad.rows <= _MOST_BAD * (good.centroid.rows + bad.rows):
        return find(decompose(Summarised(good + others, stream.schema), _STANDARDISED))
    found = find(decompose(Summarised(good, stream.schema), _STANDARDISED))
    return replace(found, bad_cells=bad.cells, bad_rows=bad.rows)


def _power_law(sample: Block, source: Source) -> str | None:
    """The tightest that the positive columns of a sample obey."""
    positive = np.flatnonzero((sample.floats() > 0).all(axis=0)).tolist()
    if not 1 < len(positive) < len(sample) - 10:
        return None
    rows = Held(source, replace(sample, labels=()))
    rows.schema = Schema(source.columns, source.schema.epsilon)
    found = relations(rows.select(positive), preprocess="log")
    return next((r.simple or equation(r) for r in found if not r.constant), None)
