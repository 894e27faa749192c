"""Numbers and equations with as many digits as they deserve."""

import math
import sys
from collections.abc import Iterable

_ROUNDS_TO_ZERO = 0.0005  # a smaller share would print as 0.0%
_ROUNDING = 1e-12  # shares that should add up to 1 may miss it by so much
_LEAST_PLAIN_POWER = -4  # smaller numbers get an exponent, as in Python's own "g" format


def number(value: float, digits: int = 6) -> str:
    """A number to some significant digits, with no positive exponent below a million."""
    if math.isnan(value):
        return "unknown"
    text = f"{value:z.{digits}g}"
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e6 else text


def fixed(value: float, decimals: int = 3) -> str:
    """A number to some decimals, with no sign on a zero."""
    return f"{value:z.{decimals}f}"


def interval(bounds: Iterable[float], digits: int) -> str:
    """Two bounds in words, such as "1.2 to 3.4"."""
    return " to ".join(number(bound, digits) for bound in bounds)


def percent(share: float) -> str:
    """A share in per cent, which shows as 0 or 100 only if it is exactly that."""
    if 0 < share < _ROUNDS_TO_ZERO:
        return "<0.1%"
    if 1 - _ROUNDS_TO_ZERO <= share < 1 - _ROUNDING:
        return ">99.9%"
    return f"{share:.1%}"


def digits_for(size: float, resolution: float, least: int = 6) -> int:
    """The significant digits that show a number of this size to this resolution."""
    if not size:
        return least
    if not resolution > 0:
        return sys.float_info.dig
    digits = math.ceil(math.log10(abs(size)) - math.log10(resolution))
    return min(max(digits, least), sys.float_info.dig + 1)


def with_error(value: float, error: float) -> str:
    """A value with its standard error in the last digits: 2.00(1), 39.94(12)."""
    if not 0 < error < math.inf:
        return number(value, 10)
    place = math.floor(math.log10(error))
    if error < 2 * 10.0**place:  # an error that starts with 1 needs two digits
        place -= 1
    size = math.floor(math.log10(max(abs(value), error)))
    power = 0 if size >= _LEAST_PLAIN_POWER and place <= 0 else size
    shown = fixed(value / 10.0**power, power - place)
    text = f"{shown}({round(error / 10.0**place)})"
    return f"{text}e{power}" if power else text


def signed_sum(terms: Iterable[str]) -> str:
    """Terms that may start with a minus, joined as in an equation."""
    first, *others = [*terms] or ["0"]
    return first + "".join(f" - {t[1:]}" if t.startswith("-") else f" + {t}" for t in others)
