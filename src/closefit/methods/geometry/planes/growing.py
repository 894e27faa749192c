"""Faces in an even sample of a cloud, grown from its flattest neighbourhoods."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import scipy

from closefit.runtime.threads import in_parallel
from closefit.sources import even_slices
from closefit.types import TINY, Floats, Indices, Mask

FEWEST = 30  # the points of a plane
BAND = 3.5  # a face takes in the points within so many times its noise

_NEIGHBOURS = 16  # the points in a neighbourhood, its own among them

_THIN = 0.3  # a seed is flat: its least spread is below this share of its middle one
_WIDE = 0.25  # a seed is no scan line: its middle spread is above this share of its greatest

_AGREEING = math.cos(math.radians(25))  # a point joins a face only if their normals are so close
_REGROWTHS = 12  # the most refits of a growing face, which bounds the time
_LEAST_GROWTH = 1.02  # a face that grows by a smaller factor is complete
_FIRST_GROWTH = 4  # a seed's plane is rough, so it is refitted once it has grown so many times
_LATER_GROWTH = 6  # a refitted plane is better, and may grow so many times before the next refit

# Bounds on a face's noise, as multiples of its neighbourhoods'.
_SMOOTHEST = 0.7  # a seed is the flattest partly by chance
_ROUGHEST = 2.5  # a face may be rougher than its parts

_THIN_FACE = 0.15  # a face whose noise is a larger share of its width is a lump
_LEAST_SEEDS = 0.3  # a face with a smaller share of seeds is flat only by chance

_BOWED = 0.025  # a face that bends by more than this share of its width is curved
_BEND_DEGREE = 3  # of the polynomial that measures a bend: a cubic follows an S as well as a bow
_FOR_BEND = 2000  # the most points that it is fitted to, for speed
_SLIGHT_BEND = 0.05  # a bend that explains a smaller share of the squared heights is ignored
_CHANCE_BEND = 25  # of n points' squared heights, noise alone lets a cubic explain up to this / n

# To see whether a bend goes on, a face grows further.
_WIDER_BAND = 30  # a band so many times wider lets it follow a curve
_WIDER_POINTS = 20  # it stops at so many times its points, for speed
_LEAST_WIDENING = 1.5  # if it grows by a smaller factor, the surface ends there


class Face(NamedTuple):
    """The closest plane to some points, with the standard deviations along its three axes."""

    points: Floats
    origin: Floats
    axes: Floats  # as rows, with the normal last
    length: float
    width: float
    noise: float

    @classmethod
    def of(cls, points: Floats) -> Self:
        origin = points.mean(axis=0)
        moved = points - origin
        axes = np.linalg.eigh(moved.T @ moved).eigenvectors.T[::-1]
        squares = np.square(moved @ axes.T).sum(axis=0)
        spreads = np.sqrt(squares / max(len(points) - 3, 1))
        return cls(points, origin, axes, *spreads.tolist())

    def heights(self, points: Floats) -> Floats:
        """The signed distances of any points from the plane."""
        heights: Floats = points @ self.axes[2] - self.origin @ self.axes[2]
        return heights

    def rms(self, points: Floats) -> float:
        return math.sqrt(np.mean(self.heights(points) ** 2))

    def bend(self) -> float:
        """The RMS of a cubic through the points over their width, or 0 if that explains little."""
        points = self.points[:: len(self.points) // _FOR_BEND + 1]
        along, across, heights = ((points - self.origin) @ self.axes.T).T
        u = along / self.length
        v = across / self.width
        powers = product(range(_BEND_DEGREE + 1), repeat=2)
        terms = np.column_stack([u**i * v**j for i, j in powers if i + j <= _BEND_DEGREE])
        explained = np.mean((terms @ np.linalg.lstsq(terms, heights)[0]) ** 2)
        if explained <= (_SLIGHT_BEND + _CHANCE_BEND / len(points)) * np.mean(heights**2):
            return 0.0
        return math.sqrt(explained) / self.width


class Patch(NamedTuple):
    """A face, and the radius of the neighbourhood of each of its points."""

    face: Face
    reaches: Floats


class Neighbourhoods:
    """The nearest points to each of n distinct points, and their plane.

    Attributes:
        near: (n, 16) The positions of each point's neighbours.
        reaches: (n,) The distance to the farthest of them.
        normals: (n, 3) The normal of their plane.
        noise: (n,) Their standard deviation along that normal.
        is_seed: (n,) Whether they are thin and wide enough to start a face.
    """

    def __init__(self, points: Floats) -> None:
        tree = scipy.spatial.KDTree(points, balanced_tree=False)

        def measure(rows: slice) -> tuple[Indices, Floats, Floats, Floats]:
            distances, near = tree.query(points[rows], _NEIGHBOURS)
            moved = points[near]
            moved -= moved.mean(axis=1, keepdims=True)
            variances, axes = np.linalg.eigh(moved.mT @ moved / (_NEIGHBOURS - 3))
            return near, distances[:, -1], np.sqrt(np.abs(variances)), axes[:, :, 0]

        parts = zip(*in_parallel(measure, even_slices(len(points), most=4096)), strict=True)
        self.points = points
        self.near, self.reaches, spreads, self.normals = map(np.concatenate, parts)
        self.noise, middle, longest = spreads.T
        self.is_seed = (self.noise < _THIN * middle) & (middle > _WIDE * longest)
        flattest_first = np.argsort(self.noise / np.maximum(middle, TINY), kind="stable")
        self._seeds = flattest_first[self.is_seed[flattest_first]]

    def patches(self, floor: float) -> Iterator[Patch]:
        """The flat faces, which share no point. `floor` is the noise of rounding."""
        free = np.ones(len(self.points), bool)
        untried = self.is_seed.copy()
        for seed in self._seeds.tolist():
            if not untried[seed]:
                continue
            members = self._grown(seed, free, floor)
            untried[members] = False
            untried[self.near[seed]] = False
            if len(members) < FEWEST:
                continue
            face = Face.of(self.points[members])
            is_thin = face.noise < _THIN_FACE * face.width
            if not is_thin or self.is_seed[members].mean() <= _LEAST_SEEDS:
                continue
            if face.noise > floor and self._is_curved(face, members, free):
                continue
            free[members] = False
            yield Patch(face, self.reaches[members])

    def _is_curved(self, face: Face, members: Indices, free: Mask) -> bool:
        """A real wall bows a little, but a patch of a hill goes on bending beyond its edge."""
        bend = face.bend()
        if bend == 0:
            return False
        if bend >= _BOWED:
            return True
        band = _WIDER_BAND * BAND * face.noise
        wider = self._flooded(members, free, face, band, most=_WIDER_POINTS * len(members))
        if len(wider) <= _LEAST_WIDENING * len(members):
            return False
        return Face.of(self.points[wider]).bend() > _BOWED

    def _grown(self, seed: int, free: Mask, floor: float) -> Indices:
        """Grows from neighbour to neighbour, and starts again whenever the plane has improved."""
        neighbours = self.near[seed]
        members: Indices = neighbours[free[neighbours]]
        if len(members) < _NEIGHBOURS / 2:
            return members[:0]
        most = _FIRST_GROWTH * _NEIGHBOURS
        for _ in range(_REGROWTHS):
            face = Face.of(self.points[members])
            typical = np.median(self.noise[members])
            noise = np.clip(face.noise, _SMOOTHEST * typical, _ROUGHEST * typical)
            before = len(members)
            members = self._flooded(members, free, face, BAND * max(noise, floor), most)
            if len(members) < _NEIGHBOURS / 2 or len(members) <= _LEAST_GROWTH * before:
                break
            most = _LATER_GROWTH * len(members)
        return members

    def _flooded(self, front: Indices, free: Mask, face: Face, band: float, most: int) -> Indices:
        """The free points on a face that neighbours link to `front`, until there are `most`."""
        unseen = free.copy()
        found = []
        count = 0
        while len(front) and count < most:
            unseen[front] = False
            agree = np.abs(self.normals[front] @ face.axes[2]) > _AGREEING
            in_band = np.abs(face.heights(self.points[front])) < band
            joined = front[agree & in_band]
            found.append(joined)
            count += len(joined)
            further = self.near[joined].ravel()
            front = np.unique(further[unseen[further]])
        return np.concatenate(found)
