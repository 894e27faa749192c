"""Faces in an even sample of a cloud, grown from its flattest neighbourhoods."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import scipy

from closefit.runtime.threads import in_parallel
from closefit.sources import even_slices
from closefit.types import Floats, Indices, Mask

NEIGHBOURS, FEWEST = 16, 30
BAND = 3.5
"""A face takes in the points within so many times its noise."""
_AGREEING = math.cos(math.radians(25))
_BOWED = 0.025
_THIN, _WIDE = 0.3, 0.25
"""A seed's least spread is below the first share of its next, and that above the second."""


class Face(NamedTuple):
    """The closest plane to some points, as an origin, its axes and the spreads along them."""

    points: Floats
    origin: Floats
    axes: Floats
    spreads: Floats

    @classmethod
    def of(cls, points: Floats) -> Self:
        moved = points - (origin := points.mean(axis=0))
        axes = np.linalg.eigh(moved.T @ moved)[1].T[::-1]
        return cls(
            points,
            origin,
            axes,
            np.sqrt(np.square(moved @ axes.T).sum(axis=0) / max(len(points) - 3, 1)),
        )

    @property
    def noise(self) -> float:
        return float(self.spreads[2])

    def heights(self, points: Floats) -> Floats:
        heights: Floats = points @ self.axes[2] - self.origin @ self.axes[2]
        return heights

    @property
    def bend(self) -> float:
        """The RMS of a cubic through the points over their width, or 0 if that explains little."""
        points = self.points[:: len(self.points) // 2000 + 1]
        u, v, heights = ((points - self.origin) @ self.axes.T).T
        u, v = u / self.spreads[0], v / self.spreads[1]
        terms = np.column_stack([u**i * v**j for i, j in product(range(4), repeat=2) if i + j < 4])
        bend = np.mean((terms @ np.linalg.lstsq(terms, heights)[0]) ** 2)
        plain = bend <= (0.05 + 25 / len(points)) * np.mean(heights**2)
        return 0.0 if plain else math.sqrt(bend) / self.spreads[1]


class Neighbourhoods:
    """The nearest points to each of some distinct points, and their plane."""

    def __init__(self, points: Floats) -> None:
        self.points, tree = points, scipy.spatial.KDTree(points, balanced_tree=False)

        def measure(rows: slice) -> tuple[Indices, Floats, Floats, Floats]:
            distances, near = tree.query(points[rows], NEIGHBOURS)
            moved = points[near]
            moved -= moved.mean(axis=1, keepdims=True)
            variances, axes = np.linalg.eigh(moved.mT @ moved / (NEIGHBOURS - 3))
            return near, distances[:, -1], np.sqrt(np.abs(variances)), axes[:, :, 0]

        parts = zip(*in_parallel(measure, even_slices(len(points), 4096)), strict=True)
        self.near, self.reaches, spreads, self.normals = map(np.concatenate, parts)
        self.noise, middle, longest = spreads.T
        self.is_seed = (self.noise < _THIN * middle) & (middle > _WIDE * longest)
        self._order = np.argsort(self.noise / np.maximum(middle, 1e-300), kind="stable")

    def faces(self, floor: float) -> Iterator[tuple[Face, Floats]]:
        """Each, with the reach of its points. `floor` is the noise of rounding."""
        free, untried = np.ones(len(self.points), bool), self.is_seed.copy()
        for seed in self._order[self.is_seed[self._order]].tolist():
            if not untried[seed]:
                continue
            members = self._grown(seed, free, floor)
            untried[members] = untried[self.near[seed]] = False
            if len(members) < FEWEST:
                continue
            face = Face.of(self.points[members])
            thin = face.noise < 0.15 * face.spreads[1] and self.is_seed[members].mean() > 0.3
            if thin and (face.noise <= floor or not self._is_curved(face, members, free)):
                free[members] = False
                yield face, self.reaches[members]

    def _is_curved(self, face: Face, members: Indices, free: Mask) -> bool:
        """A real wall bows a little, but a patch of a hill goes on bending beyond its edge."""
        if not 0 < (bend := face.bend) < _BOWED:
            return bend > 0
        wider = self._flooded(members, free, face, 30 * BAND * face.noise, 20 * len(members))
        return len(wider) > 1.5 * len(members) and Face.of(self.points[wider]).bend > _BOWED

    def _grown(self, seed: int, free: Mask, floor: float) -> Indices:
        """Grows from neighbour to neighbour, and starts again whenever the plane has improved."""
        members: Indices = self.near[seed][free[self.near[seed]]]
        if len(members) < NEIGHBOURS / 2:
            return members[:0]
        most = 4 * NEIGHBOURS
        for _ in range(12):
            face = Face.of(self.points[members])
            # The seed is the flattest by chance too, and a face may be rougher than its parts.
            typical = np.median(self.noise[members])
            band = BAND * max(np.clip(face.noise, 0.7 * typical, 2.5 * typical), floor)
            before, members = len(members), self._flooded(members, free, face, band, most)
            if len(members) < NEIGHBOURS / 2 or len(members) <= 1.02 * before:
                break
            most = 6 * len(members)
        return members

    def _flooded(self, front: Indices, free: Mask, face: Face, band: float, most: int) -> Indices:
        unseen, found, count = free.copy(), [], 0
        while len(front) and count < most:
            unseen[front] = False
            agree = np.abs(self.normals[front] @ face.axes[2]) > _AGREEING
            found.append(front := front[agree & (np.abs(face.heights(self.points[front])) < band)])
            count, further = count + len(front), self.near[front].ravel()
            front = np.unique(further[unseen[further]])
        return np.concatenate(found)
