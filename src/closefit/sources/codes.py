"""Numbers such as 999 that stand for a missing value, and would decide a fit."""

from collections.abc import Collection

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.types import Array
from .block import Block

_NINES = [
    round(10.0**digits - short, 3) for digits in range(2, 9) for short in (1, 0.1, 0.01, 0.001)
]
_NEGATIVE = [*_NINES, 999.25, 777, 7777, 888, 8888, 200, 1000, 32767, 32768]
_CODES = np.array([*_NINES, 32767, 65535, *np.negative(_NEGATIVE)])
_FAR = 1.5
"""A code lies beyond the other values by this many times their range."""


def refuse_codes(block: Block, columns: Collection[str]) -> Block:
    """The block, unless a repeated code holds most of the variance of one of these columns."""
    if not len(block):
        return block
    ends = np.array([np.fmin.reduce(block.values), np.fmax.reduce(block.values)])
    for end, j in np.argwhere(_is_code(ends)).tolist():
        name, code, values = block.columns[j], ends[end, j], block.values[:, j]
        count = np.count_nonzero(values == code)
        rest = values[~(_is_code(values) | np.isnan(values))].astype(np.float64)
        if name not in columns or count < 2 or not len(rest) or not np.ptp(rest):
            continue
        gap = float(np.abs(rest - code).min())
        if gap > _FAR * np.ptp(rest) and gap * np.sqrt(count / len(rest)) > rest.std():
            mark = np.format_float_positional(code, trim="-") if abs(code) < 1e16 else str(code)
            raise ClosefitError(
                f'column "{name}" has {mark} again and again, far from its other values, and that '
                f"would decide the fit. Read the file with {option('na', mark)} if it marks a gap, "
                f"or with {option('numeric', name)} if it was measured."
            )
    return block


def _is_code(values: Array) -> Array:
    codes = _CODES.astype(np.float32) if values.dtype == np.float32 else _CODES
    return np.isin(values, codes) | ((np.abs(values) >= 1e20) & np.isfinite(values))
