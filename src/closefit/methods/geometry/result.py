"""A flat: a point, line, plane or hyperplane, and how well it fits."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, DTypeLike

from closefit import arguments
from closefit.display import Report
from closefit.errors import ClosefitError, listing
from closefit.inputs import apply_to_rows, rows_for
from closefit.sources import Affine, Block, RowOutput, Source, default_names
from closefit.sources.source import RowFunction
from closefit.types import Array, Data, Floats, Mask
from ..checks import unit_vectors
from ..result import Result
from ..stated_errors import Dispersion
from .summary import summary

_EAST = re.compile(r"(?:e|east|easting)(?![a-z0-9])", re.IGNORECASE)
_NORTH = re.compile(r"(?:n|north|northing)(?![a-z0-9])", re.IGNORECASE)


def name_of_flat(dim: int, width: int) -> str:
    """What a flat of this dimension is called, in a space of `width` dimensions."""
    if dim < 3:
        return ("point", "line", "plane")[dim]
    return "hyperplane" if dim == width - 1 else f"flat of dimension {dim}"


@dataclass(frozen=True, repr=False, eq=False)
class Flat(Result, kind="Flat"):
    """The flat of dimension d closest to n points in m dimensions.

    Attributes:
        columns: The names of the m coordinates.
        n: The number of points fitted, with those that a weight counts again.
        dropped: The points left out for a gap.
        point: (m,) The mean, through which the flat passes.
        point_low: (m,) What float64 could not hold of the point.
        basis: (d, m) Orthonormal directions in the flat, the longest first.
        normals: (m − d, m) Orthonormal directions across it.
        spreads: (m,) The points' RMS extent along `basis` and then `normals`.
        unique: False if other flats fit just as well.
        inliers: With `robust=True`, a mask of the given points that were fitted.
        farthest: The distance of the farthest point that it set aside.
        sigma: Where errors were stated, that of a point of mean weight.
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

    @property
    def spare(self) -> float:
        """The points beyond those that fix the flat. With none, only `sigma` gives errors."""
        return self.n - self.dim - 1

    @property
    def _dispersion(self) -> Dispersion | None:
        if self.sigma is None:
            return None
        dof = self.spare * len(self.normals)
        return Dispersion((self.rms / self.sigma) ** 2 * self.n / (dof or math.nan), dof)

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

    def allows(self, vector: ArrayLike, level: float = 0.95) -> bool:
        """Whether a vector is in the confidence region of the normal, or of a line's direction."""
        own, across, errors = self._orientation()
        vector, level = unit_vectors(vector, self.columns), arguments.share("level", level)
        if vector.ndim > 1:
            raise ClosefitError("`allows` judges one vector. Give them one at a time.")
        if self.spare <= 0 and not self.sigma:
            raise ClosefitError("the uncertainty is unknown, as no point is spare. Add points.")
        with np.errstate(divide="ignore", invalid="ignore"):
            tilts = np.nan_to_num(across @ vector / (own @ vector) / errors)
        # The F distribution is not defined for the infinite degrees of a stated error.
        dof = min(self._dispersion.dof, 1e9) if self._dispersion else self.spare * len(self.normals)
        return bool(
            np.hypot.reduce(tilts)
            <= math.sqrt(len(tilts) * scipy.special.fdtri(len(tilts), dof, level))
        )

    def _orientation(self) -> tuple[Floats, Floats, Floats]:
        """The vector that orients the flat, the axes that it may tilt toward, and by how much."""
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
        """The bearing of steepest descent, in degrees clockwise from north; NaN if level."""
        east, north, _ = self._upward_normal()
        return math.degrees(math.atan2(east, north)) % 360 if self.slope > 1e-15 else math.nan

    @property
    def compass(self) -> tuple[str, ...]:
        """The columns taken as east, north and up: those so called, or else the three in order."""
        if (self.dim, len(self.columns)) != (2, 3):
            raise ClosefitError("only a plane in three dimensions has a slope and a dip.")
        east, north = (list(filter(name.match, self.columns)) for name in (_EAST, _NORTH))
        if len(east) != 1 or len(north) != 1:
            return self.columns
        return *east, *north, *(name for name in self.columns if name not in east + north)

    def _upward_normal(self) -> list[float]:
        positions = list(map(self.columns.index, self.compass))
        east, north, up = self.normal[positions].tolist()
        return [east, north, up] if up >= 0 else [-east, -north, -up]

    def angle_to(self, other: "Flat") -> float:
        """The angle between two flats, in radians from 0 to π/2: the largest principal angle."""
        small, large = sorted([self, self._beside(other)], key=lambda flat: flat.dim)
        if not small.dim:
            raise ClosefitError("a point has no direction, and so makes no angle.")
        sine = np.linalg.norm(small.basis @ large.normals.T, 2)
        return math.atan2(sine, np.linalg.svd(small.basis @ large.basis.T, compute_uv=False)[-1])

    def distance_to(self, other: "Flat") -> float:
        """The least distance between two flats: 0 if they meet, however far away."""
        turns, sines, _ = np.linalg.svd(self.normals @ self._beside(other).basis.T)
        shared = turns[:, np.count_nonzero(sines > 1e-12) :]
        return math.hypot(*self._across_to(other) @ shared)

    def separation(self, other: "Flat") -> float:
        """The distance of the other's `point` from this flat, as for nearly parallel faces."""
        return math.hypot(*self._across_to(self._beside(other)))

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

    def peak_to_valley(self, points: Data, weights: Data = None) -> float:
        """The width of the zone about this flat that holds the points of weight above 0.

        That is the range of a hyperplane's deviations, and otherwise twice the largest distance.
        """

        def extremes(block: Block) -> Array:
            block = block.without_zero_weights().dense()
            if len(self.normals) == 1:
                sides = self._deviations(block)[:, None] * [1, -1]
            else:
                sides = self._distances(block)[:, None] * [1, 1]
            return np.fmax.reduce(sides, initial=-np.inf)

        return float(rows_for(points, self.columns, weights).fold(extremes, np.maximum).sum())

    def distance(self, points: Data, *, dtype: DTypeLike | None = None) -> Data:
        """(n,) Each point's perpendicular distance from the flat."""
        return apply_to_rows(self._distance_output, points, dtype)

    def deviation(self, points: Data, *, dtype: DTypeLike | None = None) -> Data:
        """(n,) Each point's distance from a hyperplane, positive on the side of `normal`."""
        return apply_to_rows(
            RowOutput.of(self.columns, self._deviations, "deviation"), points, dtype
        )

    def project(self, points: Data, *, dtype: DTypeLike | None = None) -> Data:
        """(n, m) The nearest point of the flat to each point."""
        return apply_to_rows(self._projection_output, points, dtype)

    def _outputs(self, level: float) -> dict[str, RowOutput]:
        if len(self.normals) != 1:
            return {"": self._distance_output, "reconstruct": self._projection_output}

        def both(across: RowFunction, block: Block) -> Floats:
            return np.column_stack([np.abs(deviations := across(block)), deviations])

        double, single = self._deviations, self._deviations.single or self._deviations
        names = "distance", "deviation"
        signed = RowOutput(self.columns, partial(both, double), names, single=partial(both, single))
        return {"": signed, "reconstruct": self._projection_output}

    @property
    def _distance_output(self) -> RowOutput:
        single = partial(self._distances, single=True)
        return RowOutput(self.columns, self._distances, "distance", single=single)

    @property
    def _projection_output(self) -> RowOutput:
        point = self.point, self.point_low
        back = Affine(self.basis, offset=point, detail=self.rms or self.spreads[0])
        return RowOutput.there_and_back(self.columns, Affine(self.basis.T, point), back)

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

    @property
    def plot(self) -> Any:
        """The charts. Call it for the main one, or pick one by name."""
        from .charts import FlatCharts

        return FlatCharts(self)

    _summary = summary

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        from .report import report

        return report(self, rows and rows_for(rows, self.columns, weights))
