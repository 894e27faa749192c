"""The bias of one method against another at decision levels, as a table and a sentence."""

from typing import TYPE_CHECKING, Self

from closefit.display.document import Grid, Report
from closefit.display.numbers import interval, number
from closefit.types import Floats

if TYPE_CHECKING:
    from ..result import StraightLine


class BiasTable(Report):
    """Prints as a table. Given to `report` in `also`, it adds that table and a sentence."""

    @classmethod
    def of(cls, line: "StraightLine", at: Floats, level: float) -> Self:
        interval_name = f"{100 * level:g}% interval"
        rows, phrases = [], []
        for x, bias, *bounds in zip(at.tolist(), *line.bias(at, level), strict=True):
            relative = f"{bias / x:z.1%}" if x else ""
            rows.append([number(x), number(bias, 4), interval(bounds, 4), relative])
            within = f"{interval_name} {interval(bounds, 3)}"
            phrases.append(f"{number(bias, 3)} at {number(x)} ({within})")

        (x_name,) = line.columns
        title = f"Bias of {line.response}"
        sentence = f"The bias of {line.response} against {x_name} is {', and '.join(phrases)}."
        table = Grid([f"at {x_name}", "bias", interval_name, "relative"], rows, title)
        return cls(title, findings=[sentence], charts=[], tables=[table])

    def __repr__(self) -> str:
        return self.tables[0].text()

    def _repr_html_(self) -> str:
        return self.tables[0].html()
