"""The report on relations."""

from typing import TYPE_CHECKING

from closefit.display.document import Grid, Report
from closefit.errors import counted, listing
from .summary import verdict

if TYPE_CHECKING:
    from ..result import Relations


def relations_report(found: "Relations") -> Report:
    count = counted(len(found), "independent equation") if found else "no equation"
    report = found._summary().report([found.plot()], f"The rows obey {count}.")
    table = [[r.target, listing(list(r.coefficients), 6), verdict(r)] for r in found[:200]]
    report.tables += [Grid(["solved for", "in terms of", "how well"], table, "Relations", 3)]
    return report
