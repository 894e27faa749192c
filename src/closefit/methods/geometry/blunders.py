"""A single point that spoils a fit."""

import numpy as np
import scipy

from closefit.display import number
from closefit.errors import option, row_name
from closefit.sources import Block, Source, labels_in, with_labels
from .shape import Shape

_BY_CHANCE = 1e-3


def blunder(shape: Shape, points: Source, peak_to_valley: float) -> list[str]:
    """Names a point that holds most of the sum of squares, and more than chance would give it."""

    def farthest(block: Block) -> tuple[float, str]:
        if block.weights is not None or not len(block := block.dense().complete()):
            return 0.0, ""
        one = block.take([np.abs(shape._signed(block)).argmax()])
        return abs(float(shape._signed(one)[0])), row_name(one.positions[0], *labels_in(one))

    spread, spare = shape.rms * shape.n**0.5, shape.spare
    if shape.inliers is not None or spare < 3 or not 0 < 0.7 * spread < peak_to_valley:
        return []
    distance, name = with_labels(points, points.schema.row_name).fold(farthest, max)
    # Under normal errors a point's share of the squares follows the beta law, which
    # this takes at its heaviest: for one normal, and for a point of no leverage.
    limit = scipy.special.betaincinv(0.5, (spare - 1) / 2, 1 - _BY_CHANCE / shape.n)
    if (share := (distance / spread) ** 2) < max(limit, 0.5):
        return []
    return [
        f"One point gives {share:.0%} of the sum of squares: {name}, which is "
        f"{number(distance, 3)} off. Check it, or set it aside with {option('robust')}."
    ]
