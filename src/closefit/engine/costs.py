"""What each route would cost. docs/mathematics.md has the same model as a table."""

from typing import NamedTuple

from closefit.engine.krylov.lanczos import BLOCK, basis_size
from closefit.engine.spectrum import Request
from closefit.errors import counted
from closefit.runtime.memory import memory, require_memory
from closefit.sources import Source

WIDE = 128
"""With more columns than this and than rows, the dual route replaces the scatter route."""

_TRIVIAL = 2e10
_MOST_PASSES = 3000
_SPARSE_PENALTY = 2
_MODEST_BYTES = 200e6


class Plan(NamedTuple):
    """How many passes iteration gets, and which exact route follows if they do not suffice."""

    passes: int
    dual: bool
    exact_fits: bool


def plan(source: Source, request: Request) -> Plan:
    """The plan for a repeatable source. A request that cannot fit is refused at once."""
    m, k = len(source.columns), request.leading
    if m <= WIDE:
        return Plan(0, dual=False, exact_fits=True)
    n = source.count_rows(up_to=m)
    dual, small = n < m, min(n, m)
    stored = n * m if source.stored is None else source.stored
    gathered = stored if dual and not source.in_one_piece else 0
    exact_values = 6 * small**2 + gathered + (k or small) * m
    exact_flops = n * m * (small + source.effort) + 10 * small**3
    exact_fits = 8 * exact_values <= memory()
    if k is None or 4 * k > small:
        require_memory(exact_values, f"{counted(k or small, 'component')} of {n:,} × {m:,}")
        return Plan(0, dual, exact_fits)

    basis = basis_size(k, m)
    per_value = 4 * BLOCK * (1 if source.stored is None else _SPARSE_PENALTY) + source.effort
    pass_flops = stored * per_value + 8 * BLOCK * basis * m + 10 * basis**3
    roomy = 8 * 6 * small**2 + 8 * gathered <= max(_MODEST_BYTES, 2 * stored)
    iterative_flops = (12 + k / 2) * pass_flops
    exact_is_quick = exact_flops < _TRIVIAL or (roomy and exact_flops < 2 * iterative_flops)
    if exact_fits and exact_is_quick and not (dual and source.remote):
        return Plan(0, dual, exact_fits)
    require_memory((1.5 * basis + 8 * BLOCK) * m, f"{counted(k, 'component')} of {m:,} columns")
    # On a flat spectrum, iteration gives up once it has cost twice what the exact route would.
    passes = max(int(2 * exact_flops / pass_flops), 100 + 2 * k) if exact_fits else _MOST_PASSES
    return Plan(min(passes, _MOST_PASSES), dual, exact_fits)
