"""The summary of `Relations`."""

import math
from typing import TYPE_CHECKING

from closefit.display.document import Document, Equations, Part
from closefit.display.numbers import number, signed_sum, with_error
from closefit.display.wording import MOST_ROWS, left_out, size
from closefit.errors import counted, option

if TYPE_CHECKING:
    from closefit.methods.relations.result import Relation, Relations


def equation(relation: "Relation") -> str:
    """Such as power = 2.00(1)·T + 39.9(2)·flow + 0.3(4)."""
    terms = []
    for name, coefficient in relation.coefficients.items():
        shown = with_error(coefficient, relation.std_errors[name])
        terms.append(shown[:-1] + name if shown in ("1", "-1") else f"{shown}·{name}")
    if relation.intercept or not terms:
        terms.append(with_error(relation.intercept, relation.intercept_error))
    return f"{relation.target} = {signed_sum(terms)}"


def verdict(relation: "Relation") -> str:
    """How well a relation holds."""
    if relation.exact:
        return "constant" if relation.constant else "exact"
    residual, tightness = number(relation.residual_sd, 3), number(relation.tightness, 2)
    return f"residual SD {residual}, tightness {tightness}"


def judged(relation: "Relation") -> str:
    """The equation with its verdict."""
    return f"{equation(relation)}   [{verdict(relation)}]"


def summary(found: "Relations") -> Document:
    """The equations, and why there are no more."""
    parts: list[Part] = [*left_out(found.dropped)]
    if found:
        parts.append(Equations([judged(r) for r in found[:MOST_ROWS]]))
    if len(found) > MOST_ROWS:
        parts.append(f"These are the tightest {MOST_ROWS}.")
    if not all(relation.exact for relation in found):
        parts.append("In brackets: the standard error, in units of the last digit shown.")
    count = counted(len(found), "relation") if found else "No relation"
    return Document(f"{count} among {size(found.n, len(found.columns))}", [*parts, *remarks(found)])


def remarks(found: "Relations") -> list[str]:
    """Why there are no more."""
    if found.too_few_rows:
        return [
            "There are too few rows to tell: with so few, unrelated columns can seem to obey "
            f"an equation. Add rows, or choose fewer columns with {option('columns', '…')}."
        ]
    if math.isnan(found.nearest):
        return []
    return [
        f"The nearest {'other combination' if found else 'combination'} has a tightness of "
        f"{number(found.nearest, 2)}, against a tolerance of {number(found.tolerance)}."
    ]
