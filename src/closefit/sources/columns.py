"""Choosing columns, and matching them by name."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from closefit.errors import ClosefitError, counted, listing, no_such_column, option
from closefit.sources.source import Source, default_names
from closefit.types import Columns


def names_in(source: Source, wanted: Columns) -> list[str]:
    """The names of the columns that the user gave by name or by position."""
    if wanted is None:
        return []
    keys = [wanted] if isinstance(wanted, str | int | np.integer) else wanted
    known = dict.fromkeys(source.columns)
    return [name for key in keys for name in entries_of(_name(source, key), known)]


def entries_of(name: str, columns: Collection[str]) -> list[str]:
    """A name as it is, or e[0], e[1], … where e is a column of vectors."""
    if name in columns or f"{name}[0]" not in columns:
        return [name]
    return [column for column in columns if column.rpartition("[")[0] == name]


def _name(source: Source, key: str | int) -> str:
    if isinstance(key, str) or str(key) in source.columns:
        return str(key)
    if isinstance(key, int | np.integer) and -len(source.columns) <= key < len(source.columns):
        return source.columns[key]
    raise ClosefitError(
        f"there is no column {key}: the data has {counted(len(source.columns), 'numeric column')}."
        " Give a name, or a position counting from 0."
    )


def choose(source: Source, columns: Columns = None, exclude: Columns = None) -> Source:
    """The source with only the wanted columns, in the wanted order."""
    if columns is None and exclude is None and source.columns:
        return source
    unwanted = set(names_in(source, exclude))
    if unknown := unwanted.difference(source.columns, source.labels):
        raise _not_numeric(source, sorted(unknown))
    wanted = source.columns if columns is None else names_in(source, columns)
    if repeated := [name for name, count in Counter(wanted).items() if count > 1]:
        raise ClosefitError(f"{listing(repeated)} is asked for twice. Name each column once.")
    names = [name for name in wanted if name not in unwanted]
    if not names:
        text = f" ({listing(source.labels)} hold text)" if source.labels else ""
        raise ClosefitError(f"there is no numeric column to work on{text}. Give at least one.")
    return _by_name(source, names)


def match(source: Source, names: Sequence[str]) -> Source:
    """The columns that a model was fitted on: by name, or by position where a side has none."""
    names, ours = tuple(names), default_names(len(names))
    if names == source.columns:
        return source
    given_names = source.named, names != ours
    if all(given_names) or (any(given_names) and set(names) <= set(source.columns)):
        return _by_name(source, names)
    if len(source.columns) != len(names):
        raise ClosefitError(
            f"the data has {counted(len(source.columns), 'numeric column')}, not {len(names)}. "
            f"Pass the columns {listing(names)}, in that order."
        )
    return source


def _by_name(source: Source, names: Sequence[str]) -> Source:
    position = {name: j for j, name in enumerate(source.columns)}
    if missing := [name for name in names if name not in position]:
        raise _not_numeric(source, missing)
    return source if tuple(names) == source.columns else source.select([position[n] for n in names])


def _not_numeric(source: Source, missing: Sequence[str]) -> ClosefitError:
    name = missing[0]
    if name in source.labels:
        return ClosefitError(
            f'column "{name}" holds text, or is taken as a label. '
            f"Choose another, or read it from a file with {option('numeric', name)}."
        )
    return no_such_column(missing, source.columns, "numeric columns")
