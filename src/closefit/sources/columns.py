"""Choosing columns, and matching them by name."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from closefit.errors import ClosefitError, counted, listing, no_such_column, option
from closefit.types import Columns, Data
from .source import Source, default_names

_PLAIN_ZEROS = re.compile(r"^(\d+)\.0+$")


def names_in(source: Source, wanted: Columns) -> list[str]:
    """The names of the columns that the user gave by name or by position."""
    if wanted is None:
        return []
    keys = [wanted] if isinstance(wanted, str | int | np.integer) else wanted
    position = {name: j for j, name in enumerate(source.columns)}
    return [name for key in keys for name in _spelled_out(_name(source, key), source, position)]


def _spelled_out(name: str, source: Source, position: dict[str, int]) -> Sequence[str]:
    """A name as it is, the entries of a column of vectors, or the columns in first:last."""
    if name in position or name in source.schema.labels:
        return [name]
    if f"{name}[0]" in position:
        return [column for column in source.columns if column.rpartition("[")[0] == name]
    first, _, last = name.partition(":")
    if first in position and last in position:
        start, stop = sorted([position[first], position[last]])
        return source.columns[start : stop + 1]
    return [name]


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
    unwanted = set(names_in(source, exclude))
    if columns is None:
        _warn_of_lost_numbers(
            [name for name in source.schema.numbers_as_text if name not in unwanted]
        )
        if not unwanted and source.columns:
            return source
    if unknown := unwanted.difference(source.columns, source.schema.labels):
        raise _not_numeric(source, sorted(unknown))
    wanted = source.columns if columns is None else names_in(source, columns)
    if repeated := [name for name, count in Counter(wanted).items() if count > 1]:
        raise ClosefitError(f"{listing(repeated)} is asked for twice. Name each column once.")
    names = [name for name in wanted if name not in unwanted]
    if not names:
        text = f" ({listing(source.schema.labels)} hold text)" if source.schema.labels else ""
        raise ClosefitError(f"there is no numeric column to work on{text}. Give at least one.")
    return _by_name(source, names)


def _warn_of_lost_numbers(names: Sequence[str]) -> None:
    if names:
        message = (
            f"left out {listing(names)}, which the frame holds as text. Convert measurements to "
            f"numbers, or leave labels out with {option('exclude', names[0])}."
        )
        warnings.warn(message, stacklevel=2)


def match(source: Source, names: Sequence[str]) -> Source:
    """The columns that a model was fitted on: by name, or by position where a side has none."""
    names, ours = tuple(names), default_names(len(names))
    if names == source.columns:
        return source
    if source.schema.named and names != ours:
        return _by_name(source, _as_spelled_in(source, names))
    if (source.schema.named or names != ours) and set(names) <= set(source.columns):
        return _by_name(source, names)
    if len(source.columns) != len(names):
        raise ClosefitError(
            f"the data has {counted(len(source.columns), 'numeric column')}, not {len(names)}. "
            f"Pass the columns {listing(names)}, in that order."
        )
    return source


def _as_spelled_in(source: Source, names: Sequence[str]) -> list[str]:
    """The wavelength 1100 is the same column as 1100.0."""
    own = set(source.columns)
    if own.issuperset(names):
        return list(names)
    spelling = {_PLAIN_ZEROS.sub(r"\1", name): name for name in source.columns}
    return [n if n in own else spelling.get(_PLAIN_ZEROS.sub(r"\1", n), n) for n in names]


def _by_name(source: Source, names: Sequence[str]) -> Source:
    position = {name: j for j, name in enumerate(source.columns)}
    if missing := [name for name in names if name not in position]:
        raise _not_numeric(source, missing)
    return source if tuple(names) == source.columns else source.select([position[n] for n in names])


def _not_numeric(source: Source, missing: Sequence[str]) -> ClosefitError:
    name = missing[0]
    if name in source.schema.labels:
        return ClosefitError(
            f'column "{name}" holds text or the like, or is taken as a label. '
            f"Choose another, or read it from a file with {option('numeric', name)}."
        )
    return no_such_column(missing, source.columns, "numeric columns")


def are_names(y: Data) -> bool:
    """Whether a response is given as the name of a column, or of several, and not as values."""
    return isinstance(y[0] if isinstance(y, list | tuple) and y else y, str)
