"""The report on relations."""

from typing import TYPE_CHECKING

from closefit.display.document import Grid, Report
from closefit.errors import counted, listing
from .summary import verdict

if TYPE_CHECKING:
    from ..result import Relations


_MOST_LISTED = 200
_MOST_TERMS = 6


def relations_report(found: "Relations") -> Report:
    count = counted(len(found), "independent equation") if found else "no equation"
    report = found._summary().report([found.plot()], f"The rows obey {count}.")
    table = [
        [relation.target, listing(list(relation.coefficients), _MOST_TERMS), verdict(relation)]
        for relation in found[:_MOST_LISTED]
    ]
    report.tables += [Grid(["solved for", "in terms of", "how well"], table, "Relations", 3)]
    return report
