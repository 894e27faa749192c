"""Equations as people write them: with whole numbers, simple fractions and powers."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING

from closefit.display import number, signed_sum, with_error
from closefit.types import Floats

if TYPE_CHECKING:
    from .result import Relation

_ERRORS = 3.2
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")

BRACKETS = "In brackets: the standard error, in units of the last digit shown."


def equation(relation: "Relation") -> str:
    """Such as power = 2.00(1)·T + 39.9(2)·flow + 0.3(4)."""
    shown = {
        name: with_error(c, relation.std_errors[name]) for name, c in relation.coefficients.items()
    }
    if relation.logarithmic:
        factor = _factor(relation.intercept, relation.intercept_error)
        return f"{relation.target} = " + " · ".join(
            [factor, *(f"{n}^{p}" for n, p in shown.items())]
        )
    terms = [_term(coefficient, name) for name, coefficient in shown.items()]
    if relation.intercept or not terms:
        terms.append(with_error(relation.intercept, relation.intercept_error))
    return f"{relation.target} = {signed_sum(terms)}"


def simple_form(relation: "Relation", means: Floats, n: float, rounding: Floats) -> str | None:
    """The equation in simple numbers, if each is within its errors of one."""
    simple = {}
    for (name, value), least in zip(relation.coefficients.items(), rounding, strict=True):
        if not (fraction := _fraction(value, max(_ERRORS * relation.std_errors[name], least))):
            return None
        simple[name] = fraction
    if relation.logarithmic:  # whose constant is fitted again, under the simple powers
        shifts = [value - simple[name] for name, value in relation.coefficients.items()]
        factor = _factor(
            relation.intercept + float(means @ shifts), relation.residual_sd / math.sqrt(n)
        )
        return f"{relation.target} = {_product(factor, simple)}"
    if abs(relation.intercept) > _ERRORS * relation.intercept_error:
        return None
    return f"{relation.target} = {signed_sum(_term(str(c), name) for name, c in simple.items())}"


def _fraction(value: float, reach: float) -> Fraction | None:
    """The simplest within reach, unless any number would be as close to one so simple."""
    for denominator in range(1, 13):
        numerator = round(value * denominator)
        if reach * denominator**2 > (0.4 if denominator == 1 else 0.15) or abs(numerator) > 12:
            return None
        if abs(value - numerator / denominator) <= reach:
            return Fraction(numerator, denominator)
    return None


def _term(coefficient: str, name: str) -> str:
    return coefficient[:-1] + name if coefficient in ("1", "-1") else f"{coefficient}·{name}"


def _factor(log: float, error: float) -> str:
    if abs(log) > 700:
        return f"exp({number(log)})"
    return with_error(math.exp(log), math.exp(log) * error)


def _product(factor: str, powers: Mapping[str, Fraction]) -> str:
    def raised(name: str, power: Fraction) -> str:
        if power.denominator > 1:
            return f"{name}^({power})"
        return name + str(power).translate(_SUPERSCRIPTS) * (power > 1)

    above = [raised(name, power) for name, power in powers.items() if power > 0]
    below = [raised(name, -power) for name, power in powers.items() if power < 0]
    return " / ".join([" · ".join(above if factor == "1" and above else [factor, *above]), *below])
