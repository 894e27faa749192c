"""The points that a straight line is fitted to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from closefit import arguments
from closefit.errors import ClosefitError, counted
from closefit.sources import Block
from closefit.sources.arrays import as_numbers
from closefit.sources.pairing import check_same_order
from closefit.types import Floats, Mask


class Points(NamedTuple):
    """The complete points among some parallel sequences, one sequence per row of `values`."""

    values: Floats
    names: tuple[str, str]
    block: Block
    dropped: int

    def require(self, valid: Mask, rule: str) -> None:
        """Refuses the first point that is not valid."""
        if not valid.all():
            raise ClosefitError(
                f"{self.block.place(int(np.argmin(valid)))} breaks the rule that {rule}."
            )


def points(least: int, missing: str, **sequences: ArrayLike) -> Points:
    """x, y and whatever else describes each point. All but x and y may be single numbers."""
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
    block = block.complete() if arguments.gap_rule(missing) == "drop" else block.refuse_gaps()
    if len(block) < least:
        raise ClosefitError(
            f"cannot fit {counted(len(block), 'complete point')}. Give at least {least}."
        )
    x, y = (str(getattr(sequences[axis], "name", None) or axis) for axis in "xy")
    if not np.ptp(block.values[:, 0]):
        raise ClosefitError(f'every "{x}" is the same, so the line is vertical. Use fit_line.')
    return Points(block.values.T, (x, y), block, count - len(block))


def no_best_line() -> ClosefitError:
    """The error for points that no line of finite slope fits best."""
    return ClosefitError("the best line is vertical, or not unique. Swap x and y, or use fit_line.")
