"""The summary of a `StraightLine`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from closefit.display.document import Document, Equations, Grid, Part
from closefit.display.numbers import interval, number, signed_sum, with_error
from closefit.display.wording import left_out
from closefit.errors import counted

if TYPE_CHECKING:
    from ..result import StraightLine


def summary(line: "StraightLine") -> Document:
    parts: list[Part] = [*left_out(line.dropped, "point"), Equations([_equation(line)])]
    parts += [_table(line), _meaning_of_errors(line), _agreement(line)]
    return Document(f"{line.method.title()} line through {counted(line.n, 'point')}", parts)


def bias_sentence(line: "StraightLine", at: Sequence[float]) -> str:
    biases = (
        f"{number(bias, 3)} at {number(x)} (95% interval {interval(bounds, 3)})"
        for x, bias, *bounds in zip(at, *line.bias(at), strict=True)
    )
    return f"The bias of {line.response} against {line.columns[0]} is {', and '.join(biases)}."


def bias_table(line: "StraightLine", at: Sequence[float], level: float = 0.95) -> Grid:
    rows = [
        [number(x), number(bias, 4), interval(bounds, 4), f"{bias / x:z.1%}" if x else ""]
        for x, bias, *bounds in zip(at, *line.bias(at, level), strict=True)
    ]
    header = [f"at {line.columns[0]}", "bias", f"{100 * level:g}% interval", "relative"]
    return Grid(header, rows, f"Bias of {line.response}")


def _agreement(line: "StraightLine") -> str:
    slope, intercept = ("within" if held else "outside" for held in line._identity)
    kinds = [
        kind
        for kind, held in zip(["proportional", "constant"], line._identity, strict=True)
        if not held
    ]
    verdict = (
        f"there is a {' and a '.join(kinds)} difference" if kinds else "no difference is shown"
    )
    low, high = line.slope_interval()
    if not kinds and high - low > 0.5:
        verdict = "the intervals are too wide to tell them apart"
    elif line.bounds is not None and high - low < 1e-9 < line.slope_error:
        verdict = "the values are too coarse for ranks to judge by. Use Deming's line"
    facts = (
        f"A slope of 1 is {slope} its 95% interval, and an intercept of 0 is {intercept} its own"
    )
    if line.method == "york" and not 0.2 < line.slope < 5:  # such as an isochron
        return f"{facts}."
    return f"{facts}: if these are two methods, {verdict}."


def _equation(line: "StraightLine") -> str:
    widening = line._dispersion.widening
    slope = f"{with_error(line.slope, line.slope_error * widening)}·{line.columns[0]}"
    intercept = with_error(line.intercept, line.intercept_error * widening)
    return f"{line.response} = {signed_sum([slope, intercept])}"


def _table(line: "StraightLine") -> Grid:
    def row(name: str, value: float, error: float, bounds: tuple[float, float]) -> list[str]:
        return [name, number(value, 8), number(error, 4), interval(bounds, 5)]

    header = ["", "estimate", "std error", "95% interval"]
    slope = row("slope", line.slope, line.slope_error, line.slope_interval())
    intercept = row("intercept", line.intercept, line.intercept_error, line.intercept_interval())
    if line.method == "york":
        header[2:] = ["std error as stated", header[3], "std error × √MSWD"]
        slope.append(number(line.slope_error_scaled, 4))
        intercept.append(number(line.intercept_error_scaled, 4))
    return Grid(header, [slope, intercept])


def _meaning_of_errors(line: "StraightLine") -> str:
    if line.bounds is not None:
        return "Intervals are from the ranks of the slopes between all pairs of points."
    if line.method != "york":
        return "Standard errors are from the jackknife."
    return line._dispersion.verdict()
