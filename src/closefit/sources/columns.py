"""Choosing columns, and matching them by name."""

import re
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from closefit.errors import ClosefitError, counted, listing, no_such_column, option, warn
from closefit.types import Columns, Data
from .embeddings import vector_in
from .roles import BESIDE_SPECTRUM, EMPTY, REFERENCE, left_out_columns, spectrum_among
from .schema import Schema, default_names
from .source import Source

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
        inner = source.columns[start : stop + 1]
        return [n for n in inner if n in (first, last) or source.schema.guessed.get(n) != EMPTY]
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


def choose(
    source: Source, columns: Columns = None, exclude: Columns = None, least: int = 1
) -> Source:
    """The source with the wanted columns, in that order: by default, with its measurements."""
    schema, unwanted = source.schema, set(names_in(source, exclude))
    if columns is None and not unwanted and not schema.guessed and source.columns:
        return source
    if unknown := unwanted.difference(source.columns, schema.labels, schema.guessed):
        raise _not_numeric(source, sorted(unknown))
    wanted = source.columns if columns is None else names_in(source, columns)
    if repeated := [name for name, count in Counter(wanted).items() if count > 1]:
        raise ClosefitError(f"{listing(repeated)} is asked for twice. Name each column once.")
    names = [name for name in wanted if name not in unwanted]
    if columns is None:
        names, offered = measurements(schema, names, least), names
        guessed = {name: schema.guessed.get(name, EMPTY) for name in offered}
        lost = {name: why for name, why in guessed.items() if why not in (EMPTY, REFERENCE)}
        if lost := {name: why for name, why in lost.items() if name not in names}:
            remedy = f"To fit such a column, name it in {option('columns', '…')}."
            warn(" ".join([*left_out_columns(lost), remedy]))
    if not names:
        text = f" ({listing(schema.labels)} hold text)" if schema.labels else ""
        raise ClosefitError(f"there is no numeric column to work on{text}. Give at least one.")
    return _by_name(source, names)


def only_spectrum(source: Source, others: Sequence[str] = ()) -> Source:
    """The source with the measurements beside its spectrum as labels, apart from some `others`."""
    schema = source.schema
    names = [name for name in measurements(schema, schema.columns) if name not in others]
    spectrum = set(spectrum_among(names) if names else ())
    rest = {name: BESIDE_SPECTRUM for name in names if name not in spectrum}
    if not rest:
        return source
    marked = copy(source)
    marked.schema = replace(schema, guessed={**schema.guessed, **rest})
    return marked


def measurements(schema: Schema, among: Sequence[str], least: int = 1) -> list[str]:
    """Those of some columns that take part by default.

    Where they are fewer than a method needs, a counter is a measurement after all: x = 1…n.
    """
    lacking = max(least - sum(name not in schema.guessed for name in among), 0)
    spare = [name for name in among if schema.guessed.get(name, EMPTY) != EMPTY][::-1][:lacking]
    return [name for name in among if name not in schema.guessed or name in spare]


def gappiest(source: Source) -> str:
    """A sentence on the columns with most gaps, where the rows can be read again."""
    if not source.traits.repeatable:
        return f"Leave out the columns with most gaps with {option('exclude', '…')}."
    counts = source.fold(lambda block: block.dense().gaps().sum(axis=0), np.add)
    worst = [j for j in np.argsort(-counts, kind="stable")[:5] if counts[j]] or [0]
    names = ", ".join(f'"{source.columns[j]}" ({counts[j]:,})' for j in worst)
    remedy = option("exclude", source.columns[worst[0]])
    return f"Most gaps are in {names}. Leave such a column out, as with {remedy}."


def match(source: Source, names: Sequence[str]) -> Source:
    """The columns that a model was fitted on: by name, or by position where a side has none."""
    names, ours = tuple(names), default_names(len(names))
    if names == source.columns:
        return _by_name(source, names)
    if (vector := vector_in(names)) and f"{vector}[{len(names)}]" in source.columns:
        raise ClosefitError(
            f'the vectors in "{vector}" are longer than the {len(names):,} numbers that were '
            "fitted. Check where they came from, or cut them to that length."
        )
    if names[0] not in source.columns and (vector_in(names) or names[0] == "PC1"):
        own = measurements(source.schema, source.columns)
        if len(own) == len(names) and vector_in(own):  # a vector goes by its length, not its name
            return _by_name(source, own)
    if source.schema.named and names != ours:
        return _by_name(source, _as_spelled_in(source, names))
    if (source.schema.named or names != ours) and set(names) <= set(source.columns):
        return _by_name(source, names)
    if len(source.columns) != len(names):
        own = measurements(source.schema, source.columns)
        if len(own) == len(names) and (source.schema.named or names != ours or own == [*names]):
            return _by_name(source, own)
        raise ClosefitError(
            f"the data has {counted(len(source.columns), 'numeric column')}, not {len(names)}. "
            f"Pass the columns {listing(names)}, in that order, or read the others with "
            f"{option('labels', '…')}."
        )
    return _by_name(source, source.columns)


def _as_spelled_in(source: Source, names: Sequence[str]) -> list[str]:
    """The wavelength 1100 is the same column as 1100.0."""
    own = set(source.columns)
    if own.issuperset(names):
        return list(names)
    spelling = {_PLAIN_ZEROS.sub(r"\1", name): name for name in source.columns}
    return [n if n in own else spelling.get(_PLAIN_ZEROS.sub(r"\1", n), n) for n in names]


def _by_name(source: Source, names: Sequence[str]) -> Source:
    if tuple(names) == source.columns and not source.schema.guessed:
        return source
    position = {name: j for j, name in enumerate(source.columns)}
    if missing := [name for name in names if name not in position]:
        raise _not_numeric(source, missing)
    return source.select([position[n] for n in names])


def _not_numeric(source: Source, missing: Sequence[str]) -> ClosefitError:
    name = missing[0]
    if name in source.schema.labels:
        return ClosefitError(
            f'column "{name}" holds text or the like, or is taken as a label. '
            f"Choose another, or read it with {option('numeric', name)}."
        )
    return no_such_column(missing, source.columns, "numeric columns")


def are_names(y: Data) -> bool:
    """Whether a response is given as the name of a column, or of several, and not as values."""
    return isinstance(y[0] if isinstance(y, list | tuple) and y else y, str)
