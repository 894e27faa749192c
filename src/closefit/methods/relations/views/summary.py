"""The printouts of relations."""

import math
from typing import TYPE_CHECKING

import numpy as np

from closefit.display.document import Document, Equations, Part
from closefit.display.numbers import number
from closefit.display.wording import MOST_ROWS, left_out, size
from closefit.errors import counted, option, row_name
from ...preprocessing import account_of
from ..forms import BRACKETS, equation

if TYPE_CHECKING:
    from ..result import Relation, Relations


def relations_summary(found: "Relations") -> Document:
    parts: list[Part] = [
        *account_of(found._steps),
        *left_out(found.dropped),
        *_about_bad_cells(found),
    ]
    if found:
        parts.append(Equations([line for r in found[:MOST_ROWS] for line in _lines(r)]))
    if len(found) > MOST_ROWS:
        parts.append(f"These are the tightest {MOST_ROWS}.")
    if not all(relation.exact for relation in found):
        parts.append(BRACKETS)
    count = counted(len(found), "relation") if found else "No relation"
    return Document(
        f"{count} among {size(found.n, len(found.columns))}", [*parts, *_remarks(found)]
    )


def verdict(relation: "Relation") -> str:
    if relation.exact:
        return "constant" if relation.constant else "exact"
    residual, tightness = number(relation.residual_sd, 3), number(relation.tightness, 2)
    return f"residual SD {residual}, tightness {tightness}"


def judged(relation: "Relation") -> str:
    return f"{equation(relation)}   [{verdict(relation)}]"


def _lines(relation: "Relation") -> list[str]:
    """The simple form first, if there is one."""
    if relation.simple in (None, equation(relation)):
        return [judged(relation)]
    return [str(relation.simple), f"    fitted: {judged(relation)}"]


def _about_bad_cells(found: "Relations") -> list[str]:
    cells = [
        f"{row_name(c.row, c.label)}, in {' or '.join(c.columns[:4])}" for c in found.bad_cells[:8]
    ]
    more = f"; and {found.bad_rows - len(cells):,} more" * (found.bad_rows > len(cells))
    count = counted(found.bad_rows, "row")
    return [f"Left out for a bad cell, {count}: {'; '.join(cells)}{more}."] if cells else []


def _remarks(found: "Relations") -> list[str]:
    """Why there are no more."""
    if found.too_few_rows:
        return [
            "There are too few rows to tell: with so few, unrelated columns can seem to obey "
            f"an equation. Add rows, or choose fewer columns with {option('columns', '…')}."
        ]
    other = "other " * bool(found)
    nearest = f"The nearest {other}combination has a tightness of {number(found.nearest, 2)}."
    remarks = [_rule(found) + f" {nearest}" * (not math.isnan(found.nearest))]
    loosest = found[-1].tightness if found else 0.0
    if found.rule == "tolerance" and found.nearest < 1.5 * loosest:
        remarks[0] += f" With no gap there, the count is uncertain: give {option('error_sd', '…')}."
    if (times := _excess_over_errors(found)) > 2:
        remarks.append(f"A residual is {number(times, 2)} times what its columns' errors explain.")
    if found.power_law:
        remarks.append(f"A power law holds: {found.power_law}. Use {option('preprocess', 'log')}.")
    return remarks


def _rule(found: "Relations") -> str:
    if found.rule == "tolerance":
        return f"Counted by the tolerance: a tightness below {number(found.tolerance)}."
    if found.rule == "errors":
        return "Counted by the stated errors: all that those explain."
    return "Counted by a clear gap: for the columns' errors, these hold far better than any other."


def _excess_over_errors(found: "Relations") -> float:
    errors = [(found.error_sd or {}).get(name, math.nan) for name in found.columns]
    explained = np.sqrt(
        np.where(found._matrix, found._matrix * errors, 0.0) ** 2 @ np.ones(len(errors))
    )
    ratios = [r.residual_sd / sd for r, sd in zip(found, explained, strict=True) if sd > 0]
    return float(max(ratios, default=0.0))
