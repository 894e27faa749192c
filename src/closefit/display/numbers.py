"""Numbers and equations with as many digits as they deserve."""

import math
from collections.abc import Iterable


def number(value: float, digits: int = 6) -> str:
    """A number to some significant digits."""
    text = "unknown" if math.isnan(value) else f"{value + 0.0:.{digits}g}"
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e6 else text


def fixed(value: float, decimals: int = 3) -> str:
    """A number to some decimals, with no sign on a zero."""
    return f"{value:z.{decimals}f}"


def interval(bounds: Iterable[float], digits: int) -> str:
    """Such as 1.2 to 3.4."""
    return " to ".join(number(bound, digits) for bound in bounds)


def percent(share: float) -> str:
    """A share that shows as 0 or 100 only if it is."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def digits_for(size: float, resolution: float, least: int = 6) -> int:
    """The significant digits that show a number of this size to this resolution."""
    if not size or not resolution > 0:
        return 15 if size else least
    return min(max(math.ceil(math.log10(abs(size)) - math.log10(resolution)), least), 16)


def with_error(value: float, error: float) -> str:
    """A value with its standard error in the last digits: 2.00(1), 39.94(12)."""
    if not 0 < error < math.inf:
        return number(value, 10)
    place = math.floor(math.log10(error))
    if error < 2 * 10.0**place:  # an error that starts with 1 needs two digits
        place -= 1
    size = math.floor(math.log10(max(abs(value), error)))
    power = 0 if size >= -4 and place <= 0 else size
    shown = fixed(value / 10.0**power, power - place)
    return f"{shown}({round(error / 10.0**place)})" + (f"e{power}" if power else "")


def signed_sum(terms: Iterable[str]) -> str:
    """Terms that may start with a minus, joined as in an equation."""
    first, *others = [*terms] or ["0"]
    return first + "".join(f" - {t[1:]}" if t.startswith("-") else f" + {t}" for t in others)
