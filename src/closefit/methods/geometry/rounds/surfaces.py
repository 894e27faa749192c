"""The distances of points from a round surface, and their derivatives (Shakarji, 1998).

Points are columns here, near the origin and of about unit size.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from closefit.engine import nonzero, orient
from closefit.types import Floats


@dataclass(frozen=True)
class Sphere:
    """Or a circle, in two dimensions. Its parameters are the centre and the radius."""

    point: Floats
    radius: float

    def deviations(self, points: Floats) -> Floats:
        moved = points - self.point[:, None]
        deviations: Floats = np.sqrt(np.einsum("ij,ij->j", moved, moved)) - self.radius
        return deviations

    def linearised(self, points: Floats) -> Floats:
        """Rows of how far each parameter moves the surface out, and then the deviations."""
        moved = points - self.point[:, None]
        lengths = np.sqrt(np.einsum("ij,ij->j", moved, moved))
        return np.vstack([moved / nonzero(lengths), np.ones(len(lengths)), lengths - self.radius])

    def moved(self, step: Floats) -> Self:
        return type(self)(self.point + step[:-1], self.radius + step[-1])


@dataclass(frozen=True)
class Cone:
    """Or a cylinder, if it may not taper.

    Its parameters are two shifts and two tilts of the axis, `reach`, and the half angle.

    Attributes:
        point: The point of the axis nearest the origin.
        frame: Two directions across the axis, and the axis.
        reach: The distance of the surface from `point`.
    """

    point: Floats
    frame: Floats
    reach: float
    half_angle: float
    tapers: bool

    @classmethod
    def about(
        cls, point: Floats, axis: Floats, reach: float, half_angle: float, tapers: bool
    ) -> Self:
        axis = axis / math.hypot(*axis)
        along = float(point @ axis)
        frame = frame_about(axis)
        return cls(
            point - along * axis, frame, reach - along * math.sin(half_angle), half_angle, tapers
        )

    @property
    def radius(self) -> float:
        return self.reach / math.cos(self.half_angle)

    def deviations(self, points: Floats) -> Floats:
        x, y, height = self.frame @ points - (self.frame @ self.point)[:, None]
        return self._deviations(np.sqrt(x * x + y * y), height)

    def _deviations(self, radii: Floats, heights: Floats) -> Floats:
        return radii * math.cos(self.half_angle) - heights * math.sin(self.half_angle) - self.reach

    def linearised(self, points: Floats) -> Floats:
        """As in `Sphere`."""
        local = self.frame @ points - (self.frame @ self.point)[:, None]
        (x, y, heights), cosine, sine = local, math.cos(self.half_angle), math.sin(self.half_angle)
        radii, rows = np.sqrt(x * x + y * y), np.empty((6 + self.tapers, len(x)))
        np.multiply(local[:2], cosine / np.maximum(radii, 1e-300), out=rows[:2])
        np.multiply(rows[:2], heights, out=rows[2:4])
        if self.tapers:
            rows[2:4] += sine * local[:2]
            rows[5] = radii * sine + heights * cosine
        rows[4], rows[-1] = 1.0, self._deviations(radii, heights)
        return rows

    def moved(self, step: Floats) -> Self:
        point, axis = (
            self.point + step[:2] @ self.frame[:2],
            self.frame[2] + step[2:4] @ self.frame[:2],
        )
        half_angle = self.half_angle + (step[5] if self.tapers else 0.0)
        return self.about(point, axis, self.reach + step[4], half_angle, self.tapers)

    def upright(self) -> Self:
        """The same, with a half angle from 0 to π/2."""
        cosine, sine = math.cos(self.half_angle), math.sin(self.half_angle)
        side = math.copysign(1.0, cosine)
        axis = (
            self.frame[2] * math.copysign(1.0, sine * side)
            if sine
            else orient(self.frame[2:].copy())[0]
        )
        return self.about(
            self.point, axis, side * self.reach, math.atan2(abs(sine), abs(cosine)), self.tapers
        )


Surface = Sphere | Cone


def frame_about(axes: Floats) -> Floats:
    """Two directions across each unit axis, and the axis (Duff and others, 2017)."""
    x, y, z = axes.T
    sign = np.copysign(1.0, z)
    a = -1 / (sign + z)
    rows = [
        [1 + sign * x * x * a, sign * x * y * a, -sign * x],
        [x * y * a, sign + y * y * a, -y],
        [x, y, z],
    ]
    return np.array(rows).T.mT
