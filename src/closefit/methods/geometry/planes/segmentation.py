"""The planes that were found in a cloud."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from closefit.display import Document, Report
from closefit.inputs import open_file_source
from closefit.sources import Source, Weighting
from closefit.types import Data, FilePath, Indices
from ...reporting import Reporting
from ..result import Flat
from .views.summary import attitudes, segmentation_summary

if TYPE_CHECKING:
    from closefit.display.style import Chart


@dataclass(frozen=True, repr=False, eq=False)
class Segmentation(Reporting, kind="Segmentation"):
    """The planes in a cloud of n points.

    Attributes:
        columns: The names of the three coordinates.
        planes: A `Flat` fitted to the points of each plane, the largest first.
        labels: (n,) The index in `planes` of each point's plane, or −1 for none.
        notes: What was guessed or left out in reading the data.
    """

    columns: tuple[str, ...]
    planes: tuple[Flat, ...]
    labels: Indices
    notes: tuple[str, ...] = ()

    def write(self, files: Data, out: FilePath) -> str:
        """Writes the cloud with each point's label as `plane`. Arguments are as in `Flat.write`."""
        from closefit.files.export import write_points

        added = {"plane": self.labels.astype(np.int32)}
        return write_points(open_file_source(files), self.columns, added, out)

    def plot(self, points: Data) -> "Chart":
        """The chart of the cloud from above and to one side, coloured by plane."""
        from .views.charts import segmentation_chart

        return segmentation_chart(self, points)

    def _summary(self) -> Document:
        return segmentation_summary(self)

    def _report(self, rows: Source | None, color: Data, weights: Weighting) -> Report:
        charts = [self.plot(rows)] if rows else []
        return self._summary().report(charts, *attitudes(self))
