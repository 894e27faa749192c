"""Which rows are held out together: replicates stay in one fold, and so do runs of time."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from closefit import arguments
from closefit.errors import ClosefitError, counted, option
from closefit.sources import Block, Source, golden_sequence, labels_in, with_labels
from closefit.sources.roles import is_time
from closefit.types import Array, Data, Floats, Indices
from . import replicates

FOLDS, BLOCKS, LEAVE_ONE_OUT_UP_TO = 10, 5, 200
MOST_FOLDS = 500
"""Where the rows are too many to be held, as each fold takes a summary."""
_GROUPS, _FOLDS, NAME = range(3)
"""The places among a block's labels. The table's own labels start at the last."""

Keys = Callable[[Block], list[Any]]
"""Gives the group of each row, or None for a row by itself."""


def labelled(source: Source, groups: Data, folds: Data) -> tuple[Source, list[str]]:
    """The source with all that a scheme may need as labels, and the names of the table's own."""
    schema, index = source.schema, source.schema.index
    names = sorted(schema.row_labels, key=lambda name: name != schema.row_name)
    own: dict[str, Data] = {name: name for name in names[:6]}
    if index is not None and index.nlevels == 1 and (index.name or index.dtype.kind not in "iu"):
        own = {str(index.name or "the index"): np.asarray(index, object)} | own
    given = None if isinstance(folds, Real) else folds
    return with_labels(source, groups, given, *own.values() or [None]), list(own)


class Grouping(NamedTuple):
    keys: Keys | None
    words: str = ""


@dataclass(frozen=True)
class Scheme:
    """Gives each row its fold.

    Attributes:
        head: The first usable rows, from which it was chosen.
        grouping: Which rows stay together.
        groups: The group of each of those rows.
        rows: The number of rows, if there are more than those and it is known or guessed.
        count: The number of folds that the user asked for.
        own: Whether the user gave each row's fold.
        in_blocks: Whether folds are runs of consecutive rows.
        fixed: Whether the user has left nothing to choose.
    """

    head: Block
    grouping: Grouping
    groups: Indices
    rows: Callable[[], int] | None
    count: int | None
    own: bool
    fixed: bool
    in_blocks: bool = False

    @property
    def size(self) -> int:
        """The number of groups in the head."""
        return int(self.groups.max()) + 1

    @property
    def folds(self) -> int:
        usual = (
            BLOCKS
            if self.in_blocks
            else self.size
            if len(self.head) <= LEAVE_ONE_OUT_UP_TO
            else FOLDS
        )
        return self.count or (usual if self.rows else min(usual, self.size))

    def respecting_time(self) -> "Scheme":
        """The same in blocks, unless that is not ours to choose or would tear groups apart."""
        scattered = self.rows is not None and (np.diff(self.groups) < 0).any()
        return self if self.fixed or scattered else replace(self, in_blocks=True)

    def assigner(self) -> Callable[[Block], Array]:
        """A function of a block alone, which workers can take with them."""
        if self.own:
            return _given_folds
        if self.rows is None:
            deal = _in_blocks if self.in_blocks else _in_turn if self.count else _interleaved
            folds = deal(self.groups, self.folds, self.size)
            return partial(_looked_up, self.head.positions, folds)
        if self.in_blocks:
            return partial(_by_position, _in_blocks, self.folds, self.rows())
        if keys := self.grouping.keys:
            known = dict(zip(keys(self.head), self.groups.tolist(), strict=True))
            return partial(_by_key, keys, known, self.folds)
        return partial(_by_position, _in_turn if self.count else _interleaved, self.folds, 0)

    def words(self, folds: int) -> str:
        """Such as "10 folds, keeping together the rows of each sample"."""
        together = self.grouping.words and f", keeping together {self.grouping.words}"
        if self.own:
            return f"{folds:,} given folds"
        if self.in_blocks:
            return f"{folds:,} contiguous blocks, as the rows seem to be in a time order{together}"
        if self.rows is None and folds == self.size:
            return (
                f"leaving out one of {folds:,} groups{together}" if together else "leaving one out"
            )
        return f"{folds:,} folds{together}"


def choose_scheme(
    head: Block,
    width: int,
    names: Sequence[str],
    groups: Data,
    folds: Data,
    rows: Callable[[], int] | None,
) -> Scheme:
    """The scheme that the user's arguments and the first rows call for."""
    x, y = np.split(head.floats(), [width], axis=1)
    if groups is None:
        grouping = _replicates(head, x, y, names, whole=rows is None)
    else:
        words = f'the rows of each "{groups}"' if isinstance(groups, str) else "the given groups"
        grouping = Grouping(partial(labels_in, position=_GROUPS), words)
    numbers = replicates.numbered(grouping.keys(head)) if grouping.keys else np.arange(len(head))
    own, count = not isinstance(folds, Real | None), None
    if isinstance(folds, Real):
        most = MOST_FOLDS if rows else int(numbers.max()) + 1
        why = f" with {counted(most, 'group' if grouping.keys else 'row')}" * (not rows)
        count = arguments.whole_number("folds", folds, 2, most, why)
    if own and rows and len(set(_given_folds(head))) > MOST_FOLDS:
        raise ClosefitError(
            f"there are too many folds for so many rows. Give them as {option('groups', '…')}, "
            "which are dealt into a few."
        )
    if own and groups is not None:
        _check_together(head, numbers)
    fixed = own or (count is not None and groups is not None) or count == len(head)
    scheme = Scheme(head, grouping, numbers, rows, count, own, fixed or _is_sorted(y))
    timed = any(_is_clock(name, labels_in(head, NAME + j)) for j, name in enumerate(names))
    if timed and not fixed:
        return replace(scheme, fixed=False).respecting_time()
    return scheme.respecting_time() if _drifts(y, numbers) else scheme


def serial_correlation(values: Floats, groups: Indices) -> Floats:
    """That of each column from one group to the next, or 0 where chance would explain it."""
    sizes = np.bincount(groups)
    means = (
        np.array([np.bincount(groups, column) for column in values.T])[:, sizes > 0]
        / sizes[sizes > 0]
    )
    ranks = (
        means.argsort(axis=1).argsort(axis=1) - (means.shape[1] - 1) / 2
    )  # which a slip cannot sway
    found = np.vecdot(ranks[:, 1:], ranks[:, :-1]) / max(ranks[0] @ ranks[0], 1)
    real = (found > max(0.2, 3 / np.sqrt(means.shape[1]))) & (np.ptp(means, axis=1) > 0)
    return np.where(real, found, 0.0)


def _replicates(head: Block, x: Floats, y: Floats, names: Sequence[str], whole: bool) -> Grouping:
    """The surest sign decides, and of several labels the coarsest."""
    labels: list[tuple[int, int, Grouping]] = []
    for j, name in enumerate(names):
        for keys, words in (
            (labels_in, f'each "{name}"'),
            (_stems, f'each "{name}" but for its suffix'),
        ):
            numbers = replicates.numbered((own := partial(keys, position=NAME + j))(head))
            if (strength := replicates.label_strength(numbers, y)) > (keys is _stems):
                labels.append((-strength, numbers.max(), Grouping(own, f"the rows of {words}")))
                break
    strength, _, by_label = min(labels, key=lambda each: each[:2], default=(0, 0, Grouping(None)))
    if strength == -2:
        return by_label
    common = replicates.common_responses(y)
    rare = ~(y[:, None] == common).all(axis=2).any(axis=1)
    if rare.any() and replicates.responses_repeat(x[rare] if len(common) else x, y[rare]):
        equal = partial(_responses, width=x.shape[1], common=set(map(tuple, common.tolist())))
        return Grouping(equal, "rows with the same response")
    if whole and not labels and (alike := replicates.near_duplicates(x)) is not None:
        return Grouping(lambda _: list(alike), "rows that are nearly the same")
    return by_label


def _stems(block: Block, position: int) -> list[Any]:
    return list(map(replicates.stem, labels_in(block, position)))


def _responses(block: Block, width: int, common: set[Any]) -> list[Any]:
    rows = block.select(slice(width, None)).dense().floats() + 0.0
    return [None if key in common else key for key in map(tuple, rows.tolist())]


def _is_sorted(y: Floats) -> bool:
    return any((steps >= 0).all() or (steps <= 0).all() for steps in np.diff(y, axis=0).T)


def _is_clock(name: str, cells: list[Any]) -> bool:
    cells = [cell for cell in cells if cell is not None]
    with suppress(TypeError):
        if len(set(cells)) >= BLOCKS and is_time(name, cells):
            return sorted(cells) in (cells, cells[::-1])
    return False


def _drifts(y: Floats, groups: Indices) -> bool:
    """Whether the response wanders. Standards in rising order only climb."""
    if not (replicates.is_continuous(y) and (serial_correlation(y, groups) > 0.7).any()):
        return False
    ranks = y.argsort(axis=0).argsort(axis=0)
    return bool(np.abs(np.corrcoef(np.arange(len(y)), ranks.T)[0, 1:]).max() < 0.97)


def _check_together(head: Block, groups: Indices) -> None:
    folds = _given_folds(head)
    torn = folds != folds[np.unique(groups, return_index=True)[1]][groups]
    if torn.any():
        raise ClosefitError(
            f"{head.place(int(torn.argmax()))} is in another fold than the rest of its group. "
            "Give the groups alone, or folds that keep them together."
        )


def _given_folds(block: Block) -> Array:
    cells = labels_in(block, _FOLDS)
    if None in cells:
        counts = ~block.incomplete() & (True if block.weights is None else block.weights > 0)
        for row in (row for row, cell in enumerate(cells) if cell is None and counts[row]):
            raise ClosefitError(f"{block.place(row)} has no fold. Give one for every row.")
    return np.array(list(map(str, cells)))


def _in_turn(numbers: Indices, folds: int, size: int) -> Indices:
    return numbers % folds


def _interleaved(numbers: Indices, folds: int, size: int) -> Indices:
    """Every run of rows serves all folds, each run starting at another, against any period."""
    runs, places = np.divmod(numbers, folds)
    dealt: Indices = (places + (golden_sequence(runs) * folds).astype(np.intp)) % folds
    return dealt


def _in_blocks(numbers: Indices, folds: int, size: int) -> Indices:
    return numbers * folds // size % folds


def _looked_up(positions: Indices, folds: Indices, block: Block) -> Indices:
    return folds[np.searchsorted(positions, block.positions)]


def _by_position(deal: Callable[..., Indices], folds: int, size: int, block: Block) -> Indices:
    return deal(block.positions, folds, size)


def _by_key(keys: Keys, known: dict[Any, int], folds: int, block: Block) -> Indices:
    """Groups beyond the head are too many to number, and go by a hash."""
    numbers = [
        row if key is None else known[key] if key in known else zlib.crc32(repr(key).encode()) >> 8
        for row, key in zip(block.positions.tolist(), keys(block), strict=True)
    ]
    return np.array(numbers, np.intp) % folds
