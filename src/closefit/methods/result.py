"""What all results share: they do not change, and they know how to show themselves."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from closefit.saving.archive import save
from closefit.saving.records import Saved
from closefit.types import Data, FilePath


def views() -> ModuleType:
    """The one import that reaches to the right, made only when a result is shown or saved."""
    from closefit import views

    return views


class Shown(Saved):
    """What can be printed, saved and drawn."""

    def __repr__(self) -> str:
        return str(views().describe(self).text())

    def _repr_html_(self) -> str:
        return str(views().describe(self).html())

    def save(self, path: FilePath) -> None:
        """Writes a file that `load` opens. An old one is replaced whole or not at all."""
        save(self, path)

    @property
    def plot(self) -> Any:
        """The result's charts. Call it for the main one, or pick one, as in `plot.scree()`."""
        return views().charts_of(self)

    def report(
        self,
        path: FilePath,
        data: Data = None,
        *,
        color: Data = None,
        weights: Data = None,
    ) -> None:
        """Writes an HTML report that works offline.

        Args:
            path: The file to write.
            data: The rows to show and to judge.
            color: The column to colour the scores by, or a label for each row.
            weights: Those of the fit. Rows of weight 0 are left out here too.
        """
        views().write_report(self, path, data, color, weights)


@dataclass(frozen=True, repr=False, eq=False)
class Result(Shown):
    """The base of every result."""

    derived: ClassVar[tuple[str, ...]] = ()
    """The properties that JSON shows beside the fields."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if type(value) is np.ndarray:
                value.flags.writeable = False
