"""The points that a straight line is fitted to."""

from typing import Any, NamedTuple

import numpy as np

from closefit import arguments
from closefit.errors import ClosefitError, counted, option
from closefit.inputs import open_rows, open_source
from closefit.sources import Block, are_names, as_numbers, check_same_order, choose, names_in
from closefit.types import Columns, Data, Floats, Mask, Missing


class Points(NamedTuple):
    """The complete points among some parallel sequences, one sequence per row of `values`."""

    values: Floats
    names: tuple[str, str]
    block: Block
    dropped: int
    notes: tuple[str, ...]

    @property
    def fields(self) -> dict[str, Any]:
        """What a line keeps of its points."""
        (x, y), counts = self.names, {"n": len(self.block), "dropped": self.dropped}
        return {"columns": (x,), "response": y, "notes": self.notes, **counts}

    def require(self, valid: Mask, rule: str) -> None:
        if not valid.all():
            raise ClosefitError(
                f"{self.block.place(int(np.argmin(valid)))} breaks the rule that {rule}."
            )


def points(
    least: int,
    missing: Missing,
    columns: Columns = None,
    exclude: Columns = None,
    **sequences: Data,
) -> Points:
    """x, y and whatever else describes each point. All but x and y may be single numbers."""
    x, y = (str(getattr(sequences[axis], "name", None) or axis) for axis in "xy")
    notes: tuple[str, ...] = ()
    if are_names(sequences["y"]) and not isinstance(sequences["x"], list | np.ndarray):
        x, y, sequences, notes = _in_table(sequences, columns, exclude, missing)
    elif columns is not None or exclude is not None:
        raise ClosefitError("columns can be chosen only where x is a table and y a column's name.")
    check_same_order(*sequences.values())
    arrays = {name: as_numbers(values, name) for name, values in sequences.items()}
    count = arrays["x"].size
    for name, array in arrays.items():
        if array.shape != (count,) and (array.ndim or name in "xy"):
            raise ClosefitError(
                f"{name} has the shape {array.shape}. Give {count} numbers, one per point."
            )
    table = np.column_stack([np.broadcast_to(array, count) for array in arrays.values()])
    block = Block(table.astype(np.float64), tuple(arrays), range(count))
    block = block.complete() if arguments.missing_rule(missing) == "drop" else block.refuse_gaps()
    if len(block) < least:
        raise ClosefitError(
            f"cannot fit {counted(len(block), 'complete point')}. Give at least {least}."
        )
    if not np.ptp(block.values[:, 0]):
        raise ClosefitError(f'every "{x}" is the same, so the line is vertical. Use fit_line.')
    return Points(block.values.T, (x, y), block, count - len(block), notes)


def _in_table(
    given: dict[str, Data], columns: Columns, exclude: Columns, missing: Missing
) -> tuple[str, str, dict[str, Data], tuple[str, ...]]:
    """Two names, all values and the notes, where x is a table and others name columns."""
    table = open_source(given["x"])
    ys = names_in(table, given["y"])
    errors = {key: v for key, v in given.items() if key not in ("x", "y") and isinstance(v, str)}
    xs = choose(table, columns, [*names_in(table, exclude), *ys, *errors.values()]).columns
    if len(xs) != 1 or len(ys) != 1:
        raise ClosefitError(
            f"a straight line has one x and one y, not {len(xs)} and {len(ys)}. "
            f"Name x with {option('columns', '…')}."
        )
    names = errors | {"x": xs[0], "y": ys[0]}
    rows = open_rows(table, list(dict.fromkeys(names.values())), missing=missing)
    values = dict(zip(rows.columns, rows.gather().floats().T, strict=True))
    return (
        xs[0],
        ys[0],
        given | {key: values[name] for key, name in names.items()},
        rows.schema.notes(),
    )


def no_best_line() -> ClosefitError:
    return ClosefitError("the best line is vertical, or not unique. Swap x and y, or use fit_line.")
