"""Rows with the columns of another table beside them, matched by an id."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from closefit.errors import ClosefitError, counted, listing, option, warn
from .block import Block, as_list, beside
from .columns import measurements
from .pairing import labels_in
from .roles import ID, REFERENCE
from .source import Source


class Joined(Source):
    """A table, with the reference values of each row's id at its right, and gaps for none."""

    def __init__(self, base: Source, reference: Source, on: str | None) -> None:
        self.base, self.on, self.traits = base, on or _shared_id(base, reference), base.traits
        schema, own, self.carried = base.schema, reference.schema, list[str]()
        taken = {self.on, *schema.columns, *schema.labels}
        values = [name for name in measurements(own, own.columns) if name != self.on]
        if both := taken.intersection(values):
            raise ClosefitError(f"both tables have {listing(sorted(both))}. Rename or drop one.")
        if not values:
            raise ClosefitError("the reference table has no measurement. Give one beside the ids.")
        self.labels = [name for name in own.all_labels if name not in taken]
        reference = reference.select(list(map(own.columns.index, values)))
        held = reference.carrying([self.on, *self.labels]).gather()
        self.row_of = _rows_by_id(held, self.on)
        self.values = np.vstack([held.floats(), np.full(len(values), np.nan)])
        self.cells = [np.array([*as_list(cells), None], object) for cells in held.labels[1:]]
        notes = (*own.reading(), *(unmatched := self._unmatched()))
        if unmatched:
            warn(" ".join(unmatched))
        self.schema = replace(
            schema,
            columns=(*schema.columns, *values),
            epsilon=np.append(schema.epsilon, reference.schema.epsilon),
            labels=(*schema.labels, *self.labels),
            guessed={**schema.guessed, **dict.fromkeys(values, REFERENCE)}
            | ({self.on: ID} if self.on in schema.columns else {}),
            may_have_codes=schema.may_have_codes | own.may_have_codes,
            reading=lambda: (*schema.reading(), *notes),
        )

    def _unmatched(self) -> list[str]:
        """A sentence on the ids that only one table has, for each table."""
        if not self.traits.repeatable:
            raise ClosefitError("a stream cannot be joined. Give a file or a frame.")
        lone: dict[str, None] = {}
        used: set[str | None] = set()
        for block in self.base.carrying([self.on]).blocks():
            used.update(ids := set(_ids(block)) & self.row_of.keys())
            lone |= dict.fromkeys(key or "" for key in _ids(block) if key not in ids)
        spare = [str(key) for key in self.row_of if key not in used]
        if not used:
            raise ClosefitError(
                f'the tables share no "{self.on}": one has {listing(list(lone), 3)}, and the other '
                f"{listing(spare, 3)}. Give reference values for those ids, spelled alike."
            )
        sides = {"no reference value": list(lone), "only a reference value": spare}
        return [
            f"With {words}, {counted(len(ids), 'id')}: {listing(ids, 50)}."
            for words, ids in sides.items()
            if ids
        ]

    def carrying(self, names: Sequence[str]) -> Source:
        other = copy(self)
        other.carried = list(names)
        return other

    def blocks(self) -> Iterator[Block]:
        added = self.columns[len(self.base.columns) :]
        ours = [name for name in self.carried if name not in (*self.labels, *added)]
        names = list(dict.fromkeys([self.on, *ours]))
        for block in self.base.carrying(names).blocks():
            rows = [self.row_of.get(key, -1) for key in _ids(block)]
            values = self.values[rows]
            cells = dict(zip([*names, *added], [*block.labels, *values.T], strict=True))
            cells |= {name: own[rows] for name, own in zip(self.labels, self.cells, strict=True)}
            both = beside(block, Block(values, added, block.numbers))
            yield replace(both, labels=tuple(cells[name] for name in self.carried))


def _shared_id(base: Source, reference: Source) -> str:
    shared = [name for name in base.schema.row_labels if name in reference.schema.row_labels]
    if len(shared) > 1:  # of which the id is the one that tells the reference's rows apart
        held = reference.carrying(shared).gather()
        counts = [len(set(labels_in(held, j))) for j in range(len(shared))]
        shared = [name for name, count in zip(shared, counts, strict=True) if count == max(counts)]
    if len(shared) != 1:
        found = f"several labels: {listing(shared)}" if shared else "no column of labels"
        raise ClosefitError(f"the tables share {found}. Name the id with {option('on', '…')}.")
    return shared[0]


def _ids(block: Block) -> list[str | None]:
    """As text, so that the 7 of a workbook meets the "7" of a text file."""

    def text(cell: Any) -> str:
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()

    return [None if cell is None else text(cell) for cell in labels_in(block)]


def _rows_by_id(held: Block, on: str) -> dict[str | None, int]:
    rows: dict[str | None, int] = {}
    values = held.floats()
    for row, key in enumerate(_ids(held)):
        first = row if key is None else rows.setdefault(key, row)
        if not np.array_equal(values[first], values[row], equal_nan=True):
            raise ClosefitError(
                f'"{on}" {key} has two different reference values, in {held.place(first)} and '
                f"{held.place(row)}. Keep one, or their mean."
            )
    return rows
