"""What flats and round shapes share: deviations, uncertainty, and how two of them lie."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, overload

import numpy as np
import scipy
from numpy.typing import ArrayLike, DTypeLike

from closefit import arguments
from closefit.display import Report
from closefit.errors import ClosefitError
from closefit.inference.dispersion import Dispersion
from closefit.inputs import apply_to_rows, open_file_source, rows_for
from closefit.sources import Block, RowOutput, Source
from closefit.types import Array, Container, ContainerT, Data, FilePath, Floats, Mask, Numbers
from ..applying import Applying, Wanted
from ..checks import unit_vectors
from ..reporting import Reporting

if TYPE_CHECKING:
    from .result import Flat
    from .views.charts import ShapeCharts


class Shape(Applying, Reporting):
    """A `Flat` or a `Round`.

    Raises:
        ClosefitError: If points or another fit are in other columns, or the shape lacks what is
            asked for, as a point lacks a direction and a line in space a side.

    Examples:
        >>> floor = cf.fit_plane([[0, 0, 1], [4, 0, 1], [0, 3, 1], [4, 3, 1]])
        >>> floor.deviation([[1, 1, 0.5]]).round(6).tolist()
        [-0.5]
        >>> round(floor.angle_to(cf.fit_line([[0, 0, 0], [1, 0, 1]])), 4)
        0.7854
    """

    columns: tuple[str, ...]
    n: float
    dropped: int
    point: Floats
    point_low: Floats
    inliers: Mask | None
    farthest: float | None
    sigma: float | None

    _switches = ("reconstruct",)

    if TYPE_CHECKING:  # a field of one, and a property of the other

        @property
        def kind(self) -> str: ...
        @property
        def rms(self) -> float: ...

    @property
    @abstractmethod
    def spare(self) -> float:
        """The points beyond those that fix the shape. With none, only `sigma` gives errors."""

    @property
    @abstractmethod
    def _dof(self) -> float:
        """The degrees of freedom of the distances."""

    @property
    @abstractmethod
    def _has_sides(self) -> bool: ...

    @abstractmethod
    def _signed(self, block: Block) -> Array:
        """The deviations, or the distances where there are no sides."""

    @abstractmethod
    def _output(self, name: str) -> RowOutput:
        """That of "distance", "deviation" or "project"."""

    @abstractmethod
    def _measurements(self) -> RowOutput:
        """Each point's distance, and its deviation too where the shape has two sides."""

    def _applied(self, wanted: Wanted, rows: Source) -> RowOutput:
        if wanted.reconstruct:
            return self._output("project")
        return self._measurements()

    @abstractmethod
    def _orientation(self) -> tuple[Floats, Floats, Floats]:
        """The vector that orients the shape, the axes that it may tilt toward, and by how much."""

    @abstractmethod
    def _locus(self, angular: bool = False) -> "Flat":
        """The flat that stands for the shape in a distance, or in an angle."""

    @abstractmethod
    def _variants(self) -> Iterator["Shape"]:
        """The shape moved by one standard error each way, in each independent direction."""

    @property
    def _nominal(self) -> Floats | None:
        """The `direction` with which a new fit finds this shape again."""
        return self._locus().direction if self.kind in ("cylinder", "cone") else None

    @property
    def sum_squares(self) -> float:
        """The sum of the points' squared distances."""
        return self.rms * self.n * self.rms

    @property
    def _dispersion(self) -> Dispersion | None:
        if self.sigma is None:
            return None
        return Dispersion(
            (self.rms / self.sigma) ** 2 * self.n / (self._dof or math.nan), self._dof
        )

    def allows(self, vector: ArrayLike, level: float = 0.95) -> bool:
        """Whether a vector is in the confidence region of the normal, or of the direction."""
        own, across, errors = self._orientation()
        vector, level = unit_vectors(vector, self.columns), arguments.share("level", level)
        if vector.ndim > 1:
            raise ClosefitError("`allows` judges one vector. Give them one at a time.")
        if self._dof <= 0 and not self.sigma:
            raise ClosefitError("the uncertainty is unknown, as no point is spare. Add points.")
        with np.errstate(divide="ignore", invalid="ignore"):
            tilts = np.nan_to_num(across @ vector / (own @ vector) / errors)
        # The F distribution is not defined for the infinite degrees of a stated error.
        dof = min(self._dispersion.dof, 1e9) if self._dispersion else self._dof
        limit = math.sqrt(len(tilts) * scipy.special.fdtri(len(tilts), dof, level))
        return bool(np.hypot.reduce(tilts) <= limit)

    def angle_to(self, other: "Shape") -> float:
        """The largest principal angle, from 0 to π/2. A circle has its plane, a cone its axis."""
        own = self._locus(angular=True)
        small, large = sorted(
            [own, own._beside(other._locus(angular=True))], key=lambda flat: flat.dim
        )
        if not small.dim:
            raise ClosefitError("a point has no direction, and so makes no angle.")
        sine = np.linalg.norm(small.basis @ large.normals.T, 2)
        return math.atan2(sine, np.linalg.svd(small.basis @ large.basis.T, compute_uv=False)[-1])

    def separation(self, other: "Shape") -> float:
        """The distance of the other's `point` from this flat, axis or centre."""
        own = self._locus()
        return math.hypot(*own._across_to(own._beside(other._locus())))

    def distance_to(self, other: "Shape") -> float:
        """The least distance between two flats, axes or centres: 0 if they meet anywhere."""
        own = self._locus()
        turns, sines, _ = np.linalg.svd(own.normals @ (flat := own._beside(other._locus())).basis.T)
        return math.hypot(*own._across_to(flat) @ turns[:, np.count_nonzero(sines > 1e-12) :])

    def angle_to_error(self, other: "Shape") -> float:
        """The standard error of `angle_to`, for fits to different points."""
        return self._error_of(Shape.angle_to, other)

    def separation_error(self, other: "Shape") -> float:
        """The standard error of `separation`, for fits to different points."""
        return self._error_of(Shape.separation, other)

    def _error_of(self, measure: Callable[["Shape", "Shape"], float], other: "Shape") -> float:
        """By steps and not by derivatives, which an angle or a distance of zero does not have."""
        value = measure(self, other)
        if any(shape._dof <= 0 and not shape.sigma for shape in (self, other)):
            return math.nan
        moved = [measure(own, other) for own in self._variants()]
        moved += [measure(self, own) for own in other._variants()]
        return math.hypot(*np.subtract(moved, value)) / math.sqrt(2)

    def peak_to_valley(self, points: Data, weights: Data = None) -> float:
        """The width of the zone about this shape that holds the points of weight above 0.

        That is the range of the deviations, or twice the largest distance from a line in space.
        """

        def extremes(block: Block) -> Array:
            signed = self._signed(block.without_zero_weights().dense())
            return np.fmax.reduce(
                signed[:, None] * [1, -1 if self._has_sides else 1], initial=-np.inf
            )

        return float(rows_for(points, self.columns, weights).fold(extremes, np.maximum).sum())

    @overload
    def distance(self, points: Container, *, dtype: DTypeLike | None = None) -> Data: ...
    @overload
    def distance(self, points: object, *, dtype: DTypeLike | None = None) -> Numbers: ...
    def distance(self, points: Data, *, dtype: DTypeLike | None = None) -> Data:
        """(n,) Each point's perpendicular distance."""
        return apply_to_rows(self._output("distance"), points, dtype)

    @overload
    def deviation(self, points: Container, *, dtype: DTypeLike | None = None) -> Data: ...
    @overload
    def deviation(self, points: object, *, dtype: DTypeLike | None = None) -> Numbers: ...
    def deviation(self, points: Data, *, dtype: DTypeLike | None = None) -> Data:
        """(n,) The same with a sign: positive on the side of `normal`, or outside a round shape."""
        return apply_to_rows(self._output("deviation"), points, dtype)

    @overload
    def project(self, points: ContainerT, *, dtype: DTypeLike | None = None) -> ContainerT: ...
    @overload
    def project(self, points: object, *, dtype: DTypeLike | None = None) -> Numbers: ...
    def project(self, points: Data, *, dtype: DTypeLike | None = None) -> Data:
        """(n, m) The nearest point of the shape to each point."""
        return apply_to_rows(self._output("project"), points, dtype)

    def beyond(self, points: Data, tolerance: float) -> Mask:
        """(n,) Which points deviate by more than ± the tolerance."""
        return _beyond(self._listed(points), tolerance)

    def _count_beyond(self, points: Source, tolerance: float) -> int:
        """Of those whose weight is above 0."""

        def count(block: Block) -> int:
            return int(_beyond(self._signed(block.without_zero_weights().dense()), tolerance).sum())

        return points.fold(count, int.__add__)

    def write(self, files: Data, out: FilePath, tolerance: float | None = None) -> str:
        """Writes the points with their deviations, and says what it wrote.

        Args:
            files: The points' paths, or their table from `read`.
            out: A .las, .laz, .ply, .xyz, .csv, .parquet or .npy file, or "-" for standard output.
            tolerance: Add the column `out`, with a 1 for each point that is `beyond` it.
        """
        from closefit.files.export import write_points

        table = open_file_source(files)
        listed = self._listed(table)
        added: dict[str, Array] = {"deviation" if self._has_sides else "distance": listed}
        if tolerance is not None:
            added["out"] = _beyond(listed, tolerance).astype(np.uint8)
        return write_points(table, self.columns, added, out)

    def _listed(self, points: Data) -> Floats:
        return np.asarray(apply_to_rows(RowOutput(self.columns, self._signed, "deviation"), points))

    @property
    def plot(self) -> "ShapeCharts":
        """The charts. Call it for the main one, or pick one by name."""
        from .views.charts import ShapeCharts

        return ShapeCharts(self)

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        from .views.report import report

        return report(self, rows and rows_for(rows, self.columns, weights))


def _beyond(deviations: Floats, tolerance: float) -> Mask:
    return np.abs(deviations) > arguments.positive("tolerance", tolerance)
