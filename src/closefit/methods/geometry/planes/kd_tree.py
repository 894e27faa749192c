"""A k-d tree, and a plane through each point's neighbours, fitted as soon as they are found.

The tree is balanced and implicit: node i has the children 2i + 1 and 2i + 2, and the points of
every node are consecutive. `spans` has each node's range, and `boxes` its two corners.
"""

import math

from closefit.runtime.compiling import fusing, inner, kernel
from closefit.types import Floats, Indices
from .kernels import Vector, dot, fit_plane, offset


@kernel()
def split_nodes(
    points: Floats, order: Indices, spans: Indices, boxes: Floats, depth: int, first: int
) -> None:
    """Measures and halves the nodes of `depth` levels, from node `first` down."""
    for level in range(depth):
        for node in range(((first + 1) << level) - 1, ((first + 2) << level) - 1):
            start, stop = spans[node, 0], spans[node, 1]
            low, high = (math.inf, math.inf, math.inf), (-math.inf, -math.inf, -math.inf)
            for i in range(start, stop):
                x, y, z = points[i, 0], points[i, 1], points[i, 2]
                low = min(low[0], x), min(low[1], y), min(low[2], z)
                high = max(high[0], x), max(high[1], y), max(high[2], z)
            for j in range(3):
                boxes[node, j], boxes[node, 3 + j] = low[j], high[j]
            if 2 * node + 1 < len(spans):
                dx, dy, dz = high[0] - low[0], high[1] - low[1], high[2] - low[2]
                longest = 0 if dx >= max(dy, dz) else 1 if dy >= dz else 2
                middle = (start + stop) // 2
                _select(points, order, start, stop - 1, middle, longest)
                spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, middle
                spans[2 * node + 2, 0], spans[2 * node + 2, 1] = middle, stop


@inner
def _select(points: Floats, order: Indices, left: int, right: int, middle: int, axis: int) -> None:
    """Hoare's selection: afterwards no point before `middle` is beyond any point after it."""
    while left < right:
        a, b, c = points[left, axis], points[middle, axis], points[right, axis]
        pivot, i, j = max(min(a, b), min(max(a, b), c)), left, right
        while i <= j:
            while points[i, axis] < pivot:
                i += 1
            while points[j, axis] > pivot:
                j -= 1
            if i <= j:
                for column in range(3):
                    points[i, column], points[j, column] = points[j, column], points[i, column]
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        left, right = (i if j < middle else left), (j if middle < i else right)


@fusing
def _gap(boxes: Floats, node: int, at: Vector) -> float:
    """The squared distance from a point to a node's box."""
    total = 0.0
    for j in range(3):
        outside = max(boxes[node, j] - at[j], at[j] - boxes[node, 3 + j], 0.0)
        total += outside * outside
    return total


@fusing
def _square(points: Floats, i: int, at: Vector) -> float:
    apart = offset(points, i, at)
    return dot(apart, apart)


@inner
def _keep_nearest(squares: Floats, found: Indices, count: int, k: int) -> float:
    """Moves the k nearest of `count` candidates to the front, and gives the farthest of them."""
    left, right = 0, count
    while True:  # a selection without branches on the data, which are the cost at this size
        pivot, below = squares[(left + right) // 2], left
        for i in range(left, right):
            square, index = squares[i], found[i]
            squares[i], found[i] = squares[below], found[below]
            squares[below], found[below] = square, index
            below += square < pivot
        if below >= k:
            right = below
            continue
        left = below
        for i in range(below, right):
            square, index = squares[i], found[i]
            squares[i], found[i] = squares[left], found[left]
            squares[left], found[left] = square, index
            left += square == pivot
        if left >= k:
            return float(pivot)


@kernel()
def fit_neighbourhoods(
    points: Floats,
    order: Indices,
    spans: Indices,
    boxes: Floats,
    start: int,
    stop: int,
    k: int,
    radius: float,
    epsilon: float,
    squares: Floats,
    found: Indices,
    moved: Floats,
    stack: Indices,
    out: Floats,
) -> None:
    """Fits a plane at each point from `start` to `stop`: within `radius`, or else to k points.

    `squares`, `found` and `moved` are room for the candidates, and `stack` for the nodes.
    """
    first_leaf = len(spans) // 2
    for i in range(0 if radius else k):
        found[i] = min(start, len(points) - k) + i
    for query in range(start, stop):
        at = points[query, 0], points[query, 1], points[query, 2]
        if query > start and _square(points, query - 1, at) == 0:  # such as a scanner's no-returns
            for j in range(out.shape[1]):
                out[order[query], j] = out[order[query - 1], j]
            continue
        bound = radius * radius
        if not radius:  # the last point's neighbours are k candidates that are close already
            for i in range(k):
                bound = max(bound, _square(points, found[i], at))
        bound = bound * (1 + 1e-15) + 5e-324
        count, depth, stack[0] = 0, 1, 0
        while depth:
            depth -= 1
            node = stack[depth]
            if _gap(boxes, node, at) >= bound:
                continue
            if node < first_leaf:
                right_is_near = query >= spans[2 * node + 2, 0]
                stack[depth] = 2 * node + 2 - right_is_near
                stack[depth + 1] = 2 * node + 1 + right_is_near
                depth += 2
                continue
            for i in range(spans[node, 0], spans[node, 1]):
                squares[count], found[count] = _square(points, i, at), i
                count += squares[count] < bound
            if not radius and count >= 2 * k:
                bound, count = _keep_nearest(squares, found, count, k), k
        if not radius and count > k:
            _keep_nearest(squares, found, count, k)
            count = k
        for i in range(count):
            moved[i, 0], moved[i, 1], moved[i, 2] = offset(points, found[i], at)
        fit_plane(moved, count, at, epsilon, out, order[query])
