"""A check on a layer that favours recent rows: the covariance of all rows, times a few vectors.

Random vectors meet every direction, also one that the layer has forgotten. It is a range sketch
(Halko, Martinsson and Tropp, 2011), in memory proportional to the layer's own.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from closefit.engine import nonzero
from closefit.engine.vectors import largest_angle
from closefit.saving.records import Saved
from closefit.types import Floats

_SPARE_PROBES = 12


class Audit(NamedTuple):
    """The angle of some components from those of all rows, and the variances along them."""

    angle: float
    variances: Floats


@dataclass(frozen=True)
class Sketch(Saved, kind="Sketch"):
    """Sums over all rows, about an origin near them.

    Attributes:
        seen: The rows summed.
        origin: (m,)
        probes: (s, m) Fixed random vectors.
        sums: (m,) Of the rows.
        squares: (m,) Of their squares.
        products: (s, m) Of the rows times their scores on each probe.
    """

    seen: int
    origin: Floats
    probes: Floats
    sums: Floats
    squares: Floats
    products: Floats

    @classmethod
    def started_on(cls, rows: Floats, neurons: int, scaled: bool) -> Self:
        width = rows.shape[1]
        probes = np.random.default_rng(0).normal(size=(min(neurons + _SPARE_PROBES, width), width))
        probes /= nonzero(np.std(rows - rows[0], axis=0)) if scaled else 1.0
        nothing = np.zeros(width)
        return cls(0, np.median(rows, axis=0), probes, nothing, nothing, 0 * probes).of(rows)

    def of(self, rows: Floats) -> Self:
        """The sketch of other rows, with the same origin and probes."""
        sums, squares = np.zeros((2, len(self.origin)))
        products, step = np.zeros(self.probes.shape), max(2**15 // len(sums), 64)
        with np.errstate(over="ignore", invalid="ignore"):  # the layer refuses such rows
            for start in range(0, len(rows), step):
                moved = rows[start : start + step] - self.origin
                sums += np.ones(len(moved)) @ moved
                squares += np.einsum("ij,ij->j", moved, moved)
                products += self.probes @ moved.T @ moved
        return replace(self, seen=len(rows), sums=sums, squares=squares, products=products)

    def __add__(self, other: Self) -> Self:
        names = "seen", "sums", "squares", "products"
        return replace(self, **{n: getattr(self, n) + getattr(other, n) for n in names})

    def audit(self, axes: Floats, k: int, scaled: bool) -> Audit:
        """Judges the first k of a layer's orthonormal axes."""
        (p, m), s = axes.shape, len(self.probes)
        probes, images, columns = self._covariance(scaled)
        # The images are (probes · axes) H, for H the covariance in the axes, plus their residuals.
        seen, along = probes @ axes.T, images @ axes.T
        within: Any = np.linalg.lstsq(seen, along)[0]
        residuals = (along - seen @ within) * math.sqrt((m - p) / max(s - p, 1))
        values, mixtures = np.linalg.eigh(within)  # which reads the better known, leading columns
        values, mixtures = values[::-1], mixtures.T[::-1]
        live = int(np.count_nonzero(values[:k] > 1e-12 * values[0]))
        if not live:
            return Audit(0.0, np.zeros(k))

        # The largest variance outside the axes: a column's, or what stands out of the rest.
        outside = np.linalg.svd(images - along @ axes, compute_uv=False) ** 2 * m / s
        forgotten = max(
            math.sqrt(max(outside[0] - 2 * np.median(outside), 0.0)) * (m > p),
            float((columns - np.sum(axes * (within @ axes), axis=0)).max()),
        )
        if forgotten > 1.2 * values[live - 1]:
            return Audit(math.pi / 2, within.diagonal()[:k])
        gaps = np.maximum(values[:live] - (values[-1] if p > k else 0.0), 1e-12 * values[0])
        leaning = math.atan(np.linalg.norm(residuals @ mixtures[:live].T / gaps, 2))
        turned = largest_angle(mixtures[:live], np.eye(p)[:live])
        return Audit(min(math.hypot(leaning, turned), math.pi / 2), within.diagonal()[:k])

    def _covariance(self, scaled: bool) -> tuple[Floats, Floats, Floats]:
        """Orthonormal probes, their products with the analysed covariance, and its diagonal."""
        mean = self.sums / self.seen
        variances = np.maximum(self.squares / self.seen - mean**2, 0.0)
        images = self.products / self.seen - np.outer(self.probes @ mean, mean)
        units = nonzero(np.sqrt(variances)) if scaled else np.ones(len(mean))
        basis, triangle = np.linalg.qr((self.probes * units).T)
        return basis.T, np.linalg.solve(triangle.T, images / units), variances / units**2
