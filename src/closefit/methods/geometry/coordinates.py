"""Which columns of a table are the coordinates of its points."""

import re
from dataclasses import replace

from closefit import arguments
from closefit.errors import ClosefitError, counted, listing, option, warn
from closefit.inputs import open_rows, open_source
from closefit.sources import Schema, Source
from closefit.sources.roles import COUNTER, ID
from closefit.sources.source import Held
from closefit.types import Columns, Data, Missing

_COORDINATE = re.compile(r"(?i)([xyz]|east(ing)?|north(ing)?|elev(ation)?|height)([ _]?[(\[].*)?")
_FURTHER_AXES = {"t", "u", "v", "w"}
"""Beside x, y and z, these name more dimensions, and not attributes of the points."""


def open_points(
    points: Data,
    columns: Columns,
    exclude: Columns,
    weights: Data,
    missing: Missing,
    *,
    sigma: Data = None,
    least: int = 2,
    for_plane: bool = False,
) -> Source:
    """The coordinates to fit. They are not guessed where the file gives too little to go by.

    The arguments are those of `fit_flat`, and `least` is the number of columns that the shape
    needs. Only a plane, which may have two coordinates or three, needs `for_plane`.
    """
    table = open_source(points)
    source = open_rows(table, columns, exclude, weights, missing, least=least, sigma=sigma)
    if columns is not None or exclude is not None:
        return source
    _refuse_many_unnamed(source.columns, table.schema)
    named = by_coordinate_names(source)
    if named is not None:
        return named
    if for_plane:
        _refuse_doubtful_counter(source)
    return source


def by_coordinate_names(source: Source) -> Source | None:
    """The three columns that are named as coordinates, if there are other columns beside them."""
    names = source.columns
    coordinates = _named_as_coordinates(names)
    others = [name for name in names if name not in coordinates]
    if len(coordinates) != 3 or _FURTHER_AXES.issuperset(map(str.lower, others)):
        return None
    warn(f"Not fitted, as no coordinate: {listing(others)}. Use {option('columns', '…')}.")
    chosen = source.select([names.index(name) for name in coordinates])
    left_out = dict.fromkeys(others, "no coordinate")
    chosen.schema = replace(chosen.schema, guessed={**chosen.schema.guessed, **left_out})
    return chosen


def in_memory(source: Source) -> Source:
    """The points gathered once, for a method that reads them many times."""
    return Held(source, source.gather())


def checked_dim(dim: object, source: Source) -> int:
    """`dim`, if the source's space has flats of that dimension."""
    width = len(source.columns)
    return arguments.whole_number("dim", dim, 0, width - 1, f" with {counted(width, 'column')}")


def _named_as_coordinates(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _COORDINATE.fullmatch(name)]


def _refuse_many_unnamed(names: tuple[str, ...], schema: Schema) -> None:
    if len(names) <= 3 or schema.named or not schema.may_have_codes:
        return
    first_three = option("columns", f"{names[0]}:{names[2]}")
    next_three = option("columns", f"{names[1]}:{names[3]}")
    raise ClosefitError(
        f"the file has {len(names)} columns of numbers and no names, so some may be point "
        f"numbers, codes or intensities. Name the coordinates, as with {first_three} or "
        f"{next_three}."
    )


def _refuse_doubtful_counter(source: Source) -> None:
    """Refuses two columns beside one that counts up, as the x of a regular grid would."""
    names = source.columns
    counters = [name for name, why in source.schema.guessed.items() if why in (COUNTER, ID)]
    if counters and len(names) == 2 and len(_named_as_coordinates(names)) < 2:
        raise ClosefitError(
            f'"{counters[0]}" may be a point number or a coordinate. Say which '
            f"with {option('exclude', counters[0])} or {option('columns', '…')}."
        )
