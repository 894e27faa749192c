"""Checks of the arguments that several methods take."""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np

from closefit.engine.centroid import Centroid
from closefit.errors import ClosefitError, counted, listing, option
from closefit.sources import Derived, Source
from closefit.types import Floats


def whole_number(name: str, value: object, least: int, most: float = np.inf, why: str = "") -> int:
    """`value`, if it is a whole number in range."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    bounds = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
    raise ClosefitError(f"{option(name, value)} is impossible{why}. Give a whole number {bounds}.")


def share(name: str, value: object, *, or_all: bool = False) -> float:
    """`value`, if it is between 0 and 1."""
    if isinstance(value, Real) and (0 < float(value) < 1 or (or_all and value == 1)):
        return float(value)
    raise ClosefitError(f"{option(name, value)} is impossible. Give a share between 0 and 1.")


def positive(name: str, value: object) -> float:
    """`value`, if it is a finite number above 0."""
    if isinstance(value, Real) and 0 < float(value) < np.inf:
        return float(value)
    raise ClosefitError(f"{option(name, value)} is impossible. Give a number above 0.")


def one_of(name: str, value: object, choices: Sequence[str]) -> None:
    """Refuses a value that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise ClosefitError(f"{option(name, value)} is not known. Choose from {listing(choices)}.")


def with_gap_rule(source: Source, missing: str) -> Source:
    """The source as it is for "drop", and one that refuses gaps for "error"."""
    one_of("missing", missing, ("drop", "error"))
    return source if missing == "drop" else Derived(source, lambda block: block.refuse_gaps())


def degrees_of_freedom(centroid: Centroid, ddof: float) -> float:
    """n − ddof, if that is positive."""
    if not isinstance(ddof, Real) or not 0 <= ddof < np.inf:
        raise ClosefitError(f"{option('ddof', ddof)} is impossible. Give 1 for n - 1, or 0 for n.")
    if centroid.weight > ddof:
        return centroid.weight - ddof
    if centroid.weight == centroid.rows:
        gaps = f" ({centroid.dropped:,} more with gaps)" if centroid.dropped else ""
        problem = f"there is only {counted(centroid.rows, 'usable row')}{gaps}. Give more rows"
    else:
        problem = f"the weights count as rows and sum to only {centroid.weight:g}. Scale them up"
    raise ClosefitError(
        f"cannot divide by n - {ddof}: {problem}, or divide by n with {option('ddof', 0)}."
    )


def refuse_constant(columns: Sequence[str], spreads: Floats, values: Floats) -> None:
    """Refuses to scale columns that do not vary."""
    if not spreads.all():
        first, *others = np.flatnonzero(spreads == 0).tolist()
        name = columns[first]
        more = f" The same holds for {listing([columns[j] for j in others])}." if others else ""
        raise ClosefitError(
            f'cannot scale column "{name}": every value is {values[first]:.12g}. '
            f"Leave it out with {option('exclude', name)}.{more}"
        )


def squares(roots: Floats) -> Floats:
    """Squares that float64 can hold."""
    live = roots[roots > 0]
    if live.size and not (live.min() > 1e-160 and live.max() < 1.3e154):
        raise ClosefitError(
            f"spreads from {live.min():.1e} to {live.max():.1e} have squares beyond the range of "
            f"float64. Change the units, or use {option('scale')}."
        )
    return np.square(roots)
