"""A flat: a point, line, plane or hyperplane, and how well it fits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from closefit.errors import ClosefitError, listing
from closefit.sources import Affine, Block, RowOutput, default_names
from closefit.sources.source import RowFunction
from closefit.types import Array, Floats, Mask
from .compass import WALL, compass_of
from .shape import Shape
from .views.summary import summary


def name_of_flat(dim: int, width: int) -> str:
    """What a flat of this dimension is called, in a space of `width` dimensions."""
    if dim < 3:
        return ("point", "line", "plane")[dim]
    return "hyperplane" if dim == width - 1 else f"flat of dimension {dim}"


@dataclass(frozen=True, repr=False, eq=False)
class Flat(Shape, kind="Flat"):
    """The flat of dimension d closest to n points in m dimensions.

    Attributes:
        columns: The names of the m coordinates.
        n: The number of points fitted, with those that a weight counts again.
        dropped: The points left out for a gap.
        point: (m,) The mean, through which the flat passes.
        point_low: (m,) What float64 could not hold of the point.
        basis: (d, m) Orthonormal directions in the flat, the longest first.
        normals: (m − d, m) Orthonormal directions across it. A plane's is up, except a wall's.
        spreads: (m,) The points' RMS extent along `basis` and then `normals`.
        unique: False if other flats fit just as well.
        inliers: With `robust=True`, a mask of the given points that were fitted.
        farthest: The distance of the farthest point that it set aside.
        sigma: Where errors were stated, that of a point of mean weight.
        axes: For a plane in space, the columns that are east, north and up.
        has_north: False where that is a guess, so that there is no `dip_direction`.
        notes: What was guessed or left out in reading the data.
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
    inliers: Mask | None = None
    farthest: float | None = None
    sigma: float | None = None
    axes: tuple[str, ...] | None = None
    has_north: bool | None = None
    notes: tuple[str, ...] = ()

    derived = (
        "dim",
        "sum_squares",
        "rms",
        "offsets",
        "direction",
        "normal",
        "offset",
        "angle_error",
        "orientation_covariance",
        "position_covariance",
        "slope",
        "dip",
        "dip_direction",
        "lean",
    )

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

    @property
    def spare(self) -> float:
        return self.n - self.dim - 1

    @property
    def _dof(self) -> float:
        return self.spare * len(self.normals)

    @property
    def _has_sides(self) -> bool:
        return len(self.normals) == 1

    @property
    def position_errors(self) -> Floats:
        """(m − d,) The standard error of the flat's position at `point`, along each normal."""
        if self.sigma and (found := self._dispersion):
            return np.full(len(self.normals), self.sigma * found.widening / math.sqrt(self.n))
        return self.spreads[self.dim :] / math.sqrt(self.spare if self.spare > 0 else math.nan)

    @property
    def tilt_errors(self) -> Floats:
        """(m − d, d) The standard error, in radians, of each normal's tilt toward each axis."""
        along = self.spreads[: self.dim]
        ratios = self.spreads[self.dim :, None] / along
        with np.errstate(divide="ignore"):
            return self.position_errors[:, None] / along / np.abs(1 - ratios**2)

    @property
    def angle_error(self) -> float:
        """The standard error of the orientation in its worst direction, in radians."""
        return float(self.tilt_errors.max(initial=0.0)) if self.unique else math.inf

    @property
    def orientation_covariance(self) -> Floats:
        """(m, m) The covariance of a hyperplane's `normal`, or else of a line's `direction`."""
        _, across, errors = self._orientation()
        with np.errstate(invalid="ignore"):
            return across.T * errors**2 @ across

    @property
    def position_covariance(self) -> Floats:
        """(m, m) The covariance of the flat's position at `point`, which is across it only."""
        return self.normals.T * self.position_errors**2 @ self.normals

    def _orientation(self) -> tuple[Floats, Floats, Floats]:
        if len(self.normals) == 1:
            return self.normal, self.basis, self.tilt_errors[0]
        return self.direction, self.normals, self.tilt_errors[:, 0]

    @property
    def slope(self) -> float:
        """A plane's steepest rise over run, with its axes as `compass` has them."""
        east, north, up = self._upward_normal()
        return math.hypot(east, north) / up if up else math.inf

    @property
    def dip(self) -> float:
        """A plane's angle from the horizontal, in degrees."""
        return math.degrees(math.atan(self.slope))

    @property
    def dip_direction(self) -> float:
        """The bearing of steepest descent, in degrees clockwise from north.

        NaN if the plane is level, or if it is not known which column is north.
        """
        east, north, _ = self._upward_normal()
        known = compass_of(self.columns)[1] if self.has_north is None else self.has_north
        return (
            math.degrees(math.atan2(east, north)) % 360
            if known and self.slope > 1e-15
            else math.nan
        )

    @property
    def lean(self) -> float:
        """How far a wall is out of plumb, in mm per m of height; NaN for any other plane."""
        return 1000 / self.slope if self._upward_normal()[2] < WALL else math.nan

    @property
    def compass(self) -> tuple[str, ...]:
        """The columns taken as east, north and up."""
        if (self.dim, len(self.columns)) != (2, 3):
            raise ClosefitError("only a plane in three dimensions has a slope and a dip.")
        return self.axes or compass_of(self.columns)[0]

    def _upward_normal(self) -> list[float]:
        positions = list(map(self.columns.index, self.compass))
        east, north, up = self.normal[positions].tolist()
        return [east, north, up] if up >= 0 else [-east, -north, -up]

    def _locus(self, angular: bool = False) -> "Flat":
        return self

    def _variants(self) -> Iterator["Flat"]:
        for sign in 1, -1:
            for i, normal in enumerate(self.normals):
                yield replace(
                    self, point_low=self.point_low + sign * self.position_errors[i] * normal
                )
                for j, tilt in enumerate(np.arctan(sign * self.tilt_errors[i])):
                    basis, normals = self.basis.copy(), self.normals.copy()
                    basis[j] = math.cos(tilt) * self.basis[j] + math.sin(tilt) * normal
                    normals[i] = math.cos(tilt) * normal - math.sin(tilt) * self.basis[j]
                    yield replace(self, basis=basis, normals=normals)

    def _across_to(self, other: "Flat") -> Floats:
        return self.normals @ ((other.point - self.point) + (other.point_low - self.point_low))

    def _beside(self, other: "Flat") -> "Flat":
        named = default_names(len(self.columns)) not in (self.columns, other.columns)
        if len(other.columns) != len(self.columns) or (named and other.columns != self.columns):
            raise ClosefitError(
                f"one flat is in {listing(self.columns)}, the other in {listing(other.columns)}. "
                "Fit both in the same columns."
            )
        return other

    def _signed(self, block: Block) -> Array:
        return self._deviations(block) if self._has_sides else self._distances(block)

    def _output(self, name: str) -> RowOutput:
        if name == "deviation":
            return RowOutput.of(self.columns, self._deviations, name)
        if name == "distance":
            return RowOutput(
                self.columns, self._distances, name, single=partial(self._distances, single=True)
            )
        point = self.point, self.point_low
        back = Affine(self.basis, offset=point, detail=self.rms or self.spreads[0])
        return RowOutput.there_and_back(self.columns, Affine(self.basis.T, point), back)

    def _measurements(self) -> RowOutput:
        if len(self.normals) != 1:
            return self._output("distance")

        def both(across: RowFunction, block: Block) -> Floats:
            return np.column_stack([np.abs(deviations := across(block)), deviations])

        double, single = self._deviations, self._deviations.single or self._deviations
        names = "distance", "deviation"
        return RowOutput(self.columns, partial(both, double), names, single=partial(both, single))

    def _distances(self, block: Block, single: bool = False) -> Array:
        across = (self._across.single or self._across if single else self._across)(block)
        return block.xp.sqrt(block.xp.sum(across * across, axis=1)) * float(self.spreads[0] or 1.0)

    @cached_property
    def _across(self) -> Affine:
        """In units of the largest spread, which keeps the squares in range."""
        return Affine(self.normals.T / (self.spreads[0] or 1.0), (self.point, self.point_low))

    @cached_property
    def _deviations(self) -> Affine:
        return Affine(self.normal, (self.point, self.point_low))

    _summary = summary
