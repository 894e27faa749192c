"""The summary of a `StraightLine`."""

from typing import TYPE_CHECKING

from closefit.display.document import Document, Equations, Grid, Part
from closefit.display.numbers import interval, number, signed_sum, with_error
from closefit.display.wording import left_out
from closefit.errors import counted

if TYPE_CHECKING:
    from closefit.methods.regression.line.result import StraightLine


def summary(line: "StraightLine") -> Document:
    """The equation, its errors and what they mean."""
    parts: list[Part] = [*left_out(line.dropped, "point"), Equations([_equation(line)])]
    parts += [_table(line), _meaning_of_errors(line)]
    return Document(f"{line.method.title()} line through {counted(line.n, 'point')}", parts)


def _equation(line: "StraightLine") -> str:
    slope = f"{with_error(line.slope, line.slope_error)}·{line.columns[0]}"
    intercept = with_error(line.intercept, line.intercept_error)
    return f"{line.response} = {signed_sum([slope, intercept])}"


def _table(line: "StraightLine") -> Grid:
    def row(name: str, value: float, error: float, bounds: tuple[float, float]) -> list[str]:
        return [name, number(value, 8), number(error, 4), interval(bounds, 5)]

    header = ["", "estimate", "std error", "95% interval"]
    slope = row("slope", line.slope, line.slope_error, line.slope_interval())
    intercept = row("intercept", line.intercept, line.intercept_error, line.intercept_interval())
    if line.method == "york":
        header.append("std error × √MSWD")
        slope.append(number(line.slope_error_scaled, 4))
        intercept.append(number(line.intercept_error_scaled, 4))
    return Grid(header, [slope, intercept])


def _meaning_of_errors(line: "StraightLine") -> str:
    if line.method != "york":
        return "Standard errors are from the jackknife."
    mswd = number(line.mswd, 4)
    return f"Standard errors take the stated errors as absolute. The MSWD is {mswd}."
