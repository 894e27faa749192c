"""The planes that were found in a cloud."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from closefit.display import MOST_ROWS, Document, Grid, Part, Report, first_of, fixed, number
from closefit.errors import counted, option
from closefit.inputs import open_file_source
from closefit.sources import Source
from closefit.types import Data, FilePath, Indices
from ...reporting import Reporting
from ..result import Flat

_LEVEL = 3


@dataclass(frozen=True, repr=False, eq=False)
class Segmentation(Reporting, kind="Segmentation"):
    """The planes in a cloud of n points.

    Attributes:
        columns: The names of the three coordinates.
        planes: The closest plane to each one's points, the largest first.
        labels: (n,) The position of each point's plane, or −1 for none.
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

    def plot(self, points: Data) -> Any:
        """The chart of the cloud from above and to one side, coloured by plane."""
        from .charts import segmentation_chart

        return segmentation_chart(self, points)

    def _summary(self) -> Document:
        rows = [
            [
                str(i),
                f"{plane.n:,}",
                fixed(plane.dip, 2),
                fixed(plane.dip_direction, 1) if _has_bearing(plane) else "-",
                "-" if np.isnan(plane.lean) else fixed(plane.lean, 1),
                number(plane.rms, 3),
                *(number(c, 9) for c in plane.point),
            ]
            for i, plane in enumerate(self.planes[:MOST_ROWS])
        ]
        header = [
            "label",
            "points",
            "dip, °",
            "toward, °",
            "lean, mm/m",
            "RMS",
            *(f"mean {name}" for name in self.columns),
        ]
        parts: list[Part] = [
            Grid(header, rows, first_of("Planes", len(rows), len(self.planes)))
        ] * bool(rows)
        parts.append(f"On no plane: {counted(int((self.labels < 0).sum()), 'point')}.")
        if self.planes and not self.planes[0].has_north:
            parts.append(
                f"For bearings, say which column is north, as with {option('axes', 'NEU')}."
            )
        count = counted(len(self.planes), "plane") if self.planes else "No plane"
        return Document(f"{count} among {counted(len(self.labels), 'point')}", parts)

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        return self._summary().report([self.plot(rows)] if rows else [], *self._attitudes())

    def _attitudes(self) -> list[str]:
        """Which planes are level, upright and sloping, and the wall that is most out of plumb."""
        leans = {i: p.lean for i, p in enumerate(self.planes) if not np.isnan(p.lean)}
        level = [i for i, plane in enumerate(self.planes) if plane.dip < _LEVEL]
        sloping = [i for i in range(len(self.planes)) if i not in leans and i not in level]
        kinds = {f"Level, to within {_LEVEL}°": level, "Walls": list(leans), "Sloping": sloping}
        found = [
            f"{kind}: {'planes' if own[1:] else 'plane'} {', '.join(map(str, own[:MOST_ROWS]))}."
            for kind, own in kinds.items()
            if own
        ]
        if leans:
            most = max(leans, key=lambda i: leans[i])
            found.append(f"Of the walls, plane {most} leans most: {fixed(leans[most], 1)} mm/m.")
        return [" ".join(found)] * bool(found)


def _has_bearing(plane: Flat) -> bool:
    """A floor that is level within its errors has none."""
    return not np.isnan(plane.dip_direction) and plane.slope > 3 * plane.angle_error
