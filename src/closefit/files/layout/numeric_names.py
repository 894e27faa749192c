"""Whether a first row of numbers names the columns, as wavelengths and years do.

Such names are in order, often evenly spaced, and unlike the rows below them. A first point of a
survey can be all three by chance, so a row that could be either is refused.
"""

from collections.abc import Sequence

import numpy as np

from closefit.errors import ClosefitError, option
from closefit.sources.cells import Syntax
from closefit.types import Floats
from .lines import Line, Shape

_ROWS_COMPARED = 200
"""Enough to show the range of each column."""
_ROWS_FOR_A_RANGE = 3
"""With fewer rows below it, any row may lie outside their range."""
_ROWS_FOR_A_DOUBT = 5
"""With fewer, lying outside their range is too common to refuse a file for."""

_COLUMNS_FOR_A_PATTERN = 3
"""Any two numbers are in order and evenly spaced."""
_MANY_COLUMNS = 5
"""So many random numbers are in order in 1 row of 60, where a point's three are in 1 of 3."""

_UNEVENNESS = 0.2
"""Steps are even if they differ by at most this share, as those of rounded wavelengths do."""
_NARROW_BAND = 0.3
"""400, 402, 404 span less than this share of their largest, and the point 100, 200, 300 more."""
_SAME_SIZE = 2
"""A number within this factor of its column's middle has the size of the data."""
_FAR_LARGER = 20
"""A number beyond this factor is another quantity, as a wavelength is above absorbances."""
_YEARS = 1800, 2200

_TINY = 1e-300
"""Stands in for a divisor of 0."""


class _FirstRow:
    """The clues in a row of numbers in order, compared with the rows below it."""

    def __init__(self, values: Floats, rows: Floats) -> None:
        self.values = values
        self.rows = rows
        self.steps = np.diff(values)
        self.has_pattern = len(values) >= _COLUMNS_FOR_A_PATTERN
        self.is_long = len(values) >= _MANY_COLUMNS
        self.is_whole = bool((values % 1 == 0).all())
        self.span = np.ptp(values)
        self.narrow_span = _NARROW_BAND * np.abs(values).max()

        low = np.fmin.reduce(rows)
        high = np.fmax.reduce(rows)
        outside = (values < 2 * low - high) | (values > 2 * high - low)
        self.is_apart = bool(outside.sum() > len(values) / 2)
        """Whether most numbers are further from their column's range than that range is wide."""
        self.sizes = np.abs(values) / np.maximum(np.abs(low + high) / 2, _TINY)
        """Each number over the middle of its column's range."""

    @property
    def is_even(self) -> bool:
        steps = np.abs(self.steps)
        return self.has_pattern and bool(steps.max() <= (1 + _UNEVENNESS) * steps.min())

    @property
    def is_counting(self) -> bool:
        """Whether the numbers go up by 1, as years and pandas' default names do."""
        return len(self.values) > 1 and bool((self.steps == 1).all())

    @property
    def is_whole_above_decimals(self) -> bool:
        decimals = np.count_nonzero(self.rows % 1 > 0)
        return self.is_whole and bool(decimals > self.rows.size / 2)

    def is_like_a_point(self) -> bool:
        """A first point may lie apart too, but it has the size of the others, or any digits."""
        if self.is_counting:
            return False
        has_their_size = ((self.sizes > 1 / _SAME_SIZE) & (self.sizes < _SAME_SIZE)).all()
        if has_their_size and (not self.is_even or self.span > self.narrow_span):
            return True
        return not (self.is_long or self.is_even or self.is_whole)

    def is_years(self) -> bool:
        earliest, latest = _YEARS
        in_range = bool(earliest < self.values[0] < latest)
        return in_range and self.is_counting and self.is_apart and len(self.rows) > 1

    def has_no_pattern_of_its_own(self) -> bool:
        """Whether it is too short to have a pattern, or every row below is evenly spaced too."""
        if not self.has_pattern:
            return True
        steps = np.diff(self.rows)
        return bool(np.all(np.ptp(steps, axis=1) <= _UNEVENNESS * np.abs(steps).min(axis=1)))

    def is_wavelengths(self) -> bool:
        if not self.is_apart or len(self.rows) < _ROWS_FOR_A_RANGE:
            return False
        if self.is_long:
            return True
        # A round first point, such as 100, 200, 300, is neither a narrow band nor far larger.
        is_no_point = bool(self.span < self.narrow_span or (self.sizes > _FAR_LARGER).all())
        return self.is_even and self.is_whole_above_decimals and is_no_point

    def is_default_names(self) -> bool:
        """Whether it is 0, 1, 2, …, as pandas names the columns of an array."""
        from_zero = bool(self.values[0] == 0 and self.steps[0] == 1)
        return from_zero and self.is_even and self.is_whole_above_decimals

    def is_doubtful(self) -> bool:
        if self.is_even and self.is_long:
            return True
        is_regular = self.is_even or self.is_whole_above_decimals
        return is_regular and self.is_apart and len(self.rows) >= _ROWS_FOR_A_DOUBT


def are_names(line: Line, below: Sequence[Line], shape: Shape, syntax: Syntax) -> bool:
    """Whether a line with numbers in it names the columns of the rows below it.

    Raises:
        ClosefitError: If it may as well be a row.
    """
    below = [row for row in below[:_ROWS_COMPARED] if shape.is_sure_row(row)]
    kinds = shape.numeric_kinds(line)
    positions = [j for j, kind in zip(shape.numeric, kinds, strict=True) if kind == "n"]
    if not below or not positions:
        return False
    if kinds.count("t") > kinds.count("n"):
        return True

    numbers = [[syntax.number(each.cells[j]) for j in positions] for each in (line, *below)]
    values = np.array(numbers, dtype=float)
    steps = np.diff(values[0])
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    first = _FirstRow(values[0], values[1:])
    if first.is_like_a_point():
        return False

    # A word among the numbers, or an empty cell above the rows' labels, already suggests a header.
    has_empty_corner = line.kinds[0] == "_" and all(row.kinds[0] != "_" for row in below)
    if has_empty_corner or "t" in kinds:
        return first.is_apart or first.is_even or first.is_counting
    if first.is_years():
        return True
    if first.has_no_pattern_of_its_own():
        return False
    if first.is_wavelengths() or first.is_default_names():
        return True
    if first.is_doubtful():
        raise ClosefitError(
            f"line {line.number} may be data, or a header made of numbers. "
            f"Say which with {option('header', line.number)} or {option('header', False)}."
        )
    return False
