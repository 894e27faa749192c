"""A flat: a point, line, plane or hyperplane, and how well it fits."""

from dataclasses import dataclass

import numpy as np

from closefit.errors import ClosefitError
from closefit.methods.result import Result
from closefit.sources import Block, apply_to_rows
from closefit.types import Array, Data, Floats


def name_of_flat(dim: int, width: int) -> str:
    """What a flat of this dimension is called, in a space of `width` dimensions."""
    if dim < 3:
        return ("point", "line", "plane")[dim]
    return "hyperplane" if dim == width - 1 else f"flat of dimension {dim}"


@dataclass(frozen=True, repr=False, eq=False)
class Flat(Result):
    """The flat of dimension d closest to n points in m dimensions.

    Attributes:
        columns: The names of the m coordinates.
        n: The number of points fitted, or their total weight.
        dropped: The points left out for a gap.
        point: (m,) The mean, through which the flat passes.
        point_low: (m,) What float64 could not hold of the point.
        basis: (d, m) Orthonormal directions in the flat, the longest first.
        normals: (m − d, m) Orthonormal directions across it.
        spreads: (m,) The points' RMS extent along `basis` and then `normals`.
        unique: False if other flats fit just as well.
    """

    columns: tuple[str, ...]
    n: float
    dropped: int
    point: Floats
    point_low: Floats
    basis: Floats
    normals: Floats
    spreads: Floats
    unique: bool

    derived = ("dim", "sum_squares", "rms", "offsets", "direction", "normal", "offset")

    @property
    def dim(self) -> int:
        """0 for a point, 1 for a line, 2 for a plane."""
        return len(self.basis)

    @property
    def kind(self) -> str:
        """The flat's name: point, line, plane and so on."""
        return name_of_flat(self.dim, len(self.columns))

    @property
    def rms(self) -> float:
        """The root mean square distance of the points from the flat."""
        return float(np.hypot.reduce(self.spreads[self.dim :], initial=0.0))

    @property
    def sum_squares(self) -> float:
        """The sum of the points' squared distances from the flat."""
        return self.rms * self.n * self.rms

    @property
    def offsets(self) -> Floats:
        """(m − d,) The flat is where `normals @ x + offsets` is 0."""
        return 0.0 - self.normals @ self.point

    @property
    def direction(self) -> Floats:
        """(m,) A line's unit direction."""
        if self.dim != 1:
            raise ClosefitError(f"a {self.kind} has no single direction. Use `basis`.")
        return self.basis[0, :]

    @property
    def normal(self) -> Floats:
        """(m,) A hyperplane's unit normal."""
        if len(self.normals) != 1:
            raise ClosefitError(
                f"a {self.kind} in {len(self.columns)} dimensions has no single normal or side. "
                "Use `normals`, `offsets` and `distance`."
            )
        return self.normals[0, :]

    @property
    def offset(self) -> float:
        """A hyperplane is where `normal @ x + offset` is 0."""
        return 0.0 - float(self.normal @ self.point)

    def distance(self, points: Data) -> Data:
        """(n,) Each point's perpendicular distance from the flat."""
        return apply_to_rows(points, self.columns, self.distance_of, "distance")

    def deviation(self, points: Data) -> Data:
        """(n,) Each point's distance from a hyperplane, positive on the side of `normal`."""
        return apply_to_rows(points, self.columns, self.deviation_of, "deviation")

    def project(self, points: Data) -> Data:
        """(n, m) The nearest point of the flat to each point."""
        return apply_to_rows(points, self.columns, self.projection_of, self.columns)

    def distance_of(self, block: Block) -> Array:
        """The distances of one block."""
        unit = self.spreads[0] or 1.0  # keeps the squares in range
        across = self._moved(block) @ (self.normals.T / unit)
        return (across * across).sum(axis=1) ** 0.5 * unit

    def deviation_of(self, block: Block) -> Array:
        """The deviations of one block."""
        return self._moved(block) @ self.normal

    def projection_of(self, block: Block) -> Array:
        """The projections of one block."""
        moved = self._moved(block)
        return moved - moved @ self.normals.T @ self.normals + self.point

    def _moved(self, block: Block) -> Array:
        return block.finite().minus(self.point, self.point_low)
