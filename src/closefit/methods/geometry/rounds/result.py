"""A circle, sphere, cylinder or cone, and how well it fits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from closefit.display import Document
from closefit.engine import nonzero
from closefit.errors import ClosefitError
from closefit.sources import Block, RowOutput
from closefit.types import Array, Floats, Mask
from ..result import Flat
from ..shape import Shape
from ..views.summary import round_summary
from .surfaces import frame_about

PARAMETERS = {"circle": 3, "sphere": 4, "cylinder": 5, "cone": 6}


@dataclass(frozen=True, repr=False, eq=False)
class Round(Shape, kind="Round"):
    """The round shape closest to n points in m dimensions.

    A circle in space lies in the points' closest plane, and its `rms` and deviations are in that.

    Attributes:
        kind: "circle", "sphere", "cylinder" or "cone".
        columns: The names of the m coordinates.
        n: The number of points fitted, with those that a weight counts again.
        dropped: The points left out for a gap.
        point: (m,) The centre, or the point of the axis nearest the points' mean.
        point_low: (m,) What float64 could not hold of it.
        radius: At `point`.
        direction: (m,) The axis, toward a cone's wide end, or the normal of a circle in space.
        half_angle: A cone's, in radians.
        rms: The root mean square of the deviations.
        error_root: (e, 2m + 2) Independent standard errors, as rows that each move the point, the
            direction, the radius and the half angle.
        inliers: With `robust=True`, a mask of the given points that were fitted.
        farthest: The distance of the farthest point that it set aside.
        sigma: Where errors were stated, that of a point of mean weight.
        notes: What was guessed or left out in reading the data.
    """

    kind: str = field()
    columns: tuple[str, ...]
    n: float
    dropped: int
    point: Floats
    point_low: Floats
    radius: float
    direction: Floats | None
    half_angle: float
    rms: float = field()
    error_root: Floats = field(repr=False)
    inliers: Mask | None = None
    farthest: float | None = None
    sigma: float | None = None
    notes: tuple[str, ...] = ()

    derived = (
        "diameter",
        "radius_error",
        "position_errors",
        "angle_error",
        "half_angle_error",
        "apex",
    )

    @property
    def diameter(self) -> float:
        """Twice the radius."""
        return 2 * self.radius

    @property
    def apex(self) -> Floats:
        """(m,) A cone's."""
        if not self.half_angle:
            raise ClosefitError(f"this {self.kind} has no apex.")
        return self.point - self._axis * (self.radius / math.tan(self.half_angle))

    @property
    def spare(self) -> float:
        return self.n - PARAMETERS[self.kind]

    @property
    def covariance(self) -> Floats:
        """(2m + 2, 2m + 2) That of the point, the direction, the radius and the half angle."""
        return self.error_root.T @ self.error_root

    @property
    def position_covariance(self) -> Floats:
        """(m, m) That of `point`, which on an axis is across it only."""
        return self.covariance[: len(self.point), : len(self.point)]

    @property
    def position_errors(self) -> Floats:
        """(m,) The standard error of each coordinate of `point`."""
        return np.sqrt(self.position_covariance.diagonal())

    @property
    def orientation_covariance(self) -> Floats:
        """(m, m) That of `direction`."""
        return self.covariance[len(self.point) : -2, len(self.point) : -2]

    @property
    def angle_error(self) -> float:
        """The standard error of `direction` in its worst direction, in radians."""
        return float(self._orientation()[2].max())

    @property
    def radius_error(self) -> float:
        """The standard error of the radius."""
        return math.hypot(*self.error_root[:, -2])

    @property
    def half_angle_error(self) -> float:
        """That of the half angle."""
        return math.hypot(*self.error_root[:, -1])

    @property
    def _dof(self) -> float:
        return self.spare

    @property
    def _has_sides(self) -> bool:
        return True

    @property
    def _axis(self) -> Floats:
        if self.direction is None:
            raise ClosefitError(f"this {self.kind} has no direction.")
        return self.direction

    def _orientation(self) -> tuple[Floats, Floats, Floats]:
        axis, tilts = self._axis, self.error_root[:, len(self.point) : -2]
        _, errors, across = np.linalg.svd(np.nan_to_num(tilts))
        return axis, across[:2], errors[:2] + 0 * tilts.sum()

    def _locus(self, angular: bool = False) -> Flat:
        width = len(self.point)
        frame = np.eye(width) if self.direction is None else frame_about(self.direction)
        if self.kind in ("cylinder", "cone"):
            frame, dim = frame[::-1], 1
        else:
            dim = 2 if angular and self.direction is not None else 0
        place = self.point, self.point_low, frame[:dim], frame[dim:]
        return Flat(
            self.columns,
            self.n,
            self.dropped,
            *place,
            np.less(range(width), dim).astype(float),
            True,
        )

    def _variants(self) -> Iterator["Round"]:
        width = len(self.point)
        for step in np.vstack([self.error_root, -self.error_root]):
            axis = None if self.direction is None else self.direction + step[width:-2]
            direction = None if axis is None else axis / np.linalg.norm(axis)
            yield replace(self, point_low=self.point_low + step[:width], direction=direction)

    def _profile(self, block: Block) -> tuple[Floats, Floats, Floats]:
        """Each point's offset across the axis or from the centre, its length, and the height."""
        moved = block.dense().finite().minus(self.point, self.point_low)
        heights = np.zeros(len(moved)) if self.direction is None else moved @ self.direction
        across = moved if self.direction is None else moved - np.outer(heights, self.direction)
        return across, np.hypot.reduce(across, axis=1), heights

    def _feet(self, radii: Floats, heights: Floats) -> tuple[Floats, Floats]:
        """The radius and the height of the nearest point of the shape."""
        if self.kind in ("circle", "sphere"):
            return self.radius + 0 * radii, 0 * heights
        cosine, sine = math.cos(self.half_angle), math.sin(self.half_angle)
        along = (radii - self.radius) * sine + heights * cosine
        along = np.maximum(along, -self.radius / sine) if sine else along  # behind the apex
        return self.radius + along * sine, along * cosine

    def _signed(self, block: Block) -> Array:
        _, radii, heights = self._profile(block)
        outward = (radii - self.radius) * math.cos(self.half_angle) - heights * math.sin(
            self.half_angle
        )
        return np.copysign(self._distances(block), outward) if self.half_angle else outward

    def _distances(self, block: Block) -> Array:
        _, radii, heights = self._profile(block)
        foot_radii, foot_heights = self._feet(radii, heights)
        return np.hypot(radii - foot_radii, heights - foot_heights)

    def _projections(self, block: Block) -> Array:
        across, radii, heights = self._profile(block)
        foot_radii, foot_heights = self._feet(radii, heights)
        outward = across / nonzero(radii)[:, None]
        outward[radii == 0] = self._locus().normals[-1 if self.kind != "circle" else 0]
        along = 0.0 if self.direction is None else np.outer(foot_heights, self.direction)
        return outward * foot_radii[:, None] + along + self.point_low + self.point

    def _output(self, name: str) -> RowOutput:
        if name == "project":
            return RowOutput(self.columns, self._projections, self.columns)
        return RowOutput(
            self.columns, self._signed if name == "deviation" else self._distances, name
        )

    def _measurements(self) -> RowOutput:
        def both(block: Block) -> Floats:
            return np.column_stack([self._distances(block), self._signed(block)])

        return RowOutput(self.columns, both, ("distance", "deviation"))

    def _summary(self) -> Document:
        return round_summary(self)
