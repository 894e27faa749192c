"""The points on a round surface among others, by least trimmed squares (Rousseeuw, 1984)."""

import numpy as np
import scipy

from closefit.types import Floats, Mask
from .descent import descend
from .starts import starts
from .surfaces import Surface

_SAMPLE, _SUBSETS, _LEADERS = 400, 300, 12


def inliers_of(kind: str, points: Floats, parameters: int, floor: float) -> Mask:
    """`floor` is the deviation that rounding may cause."""
    rng, size = np.random.default_rng(0), points.shape[1]
    sample = points[:, rng.choice(size, min(size, _SAMPLE), replace=False)]
    count = sample.shape[1]
    core = (count + parameters + 2) // 2

    def trimmed(surface: Surface) -> float:
        return float(np.partition(np.square(surface.deviations(sample)), core - 1)[:core].sum())

    def concentrated(surface: Surface) -> Surface:
        for _ in range(8):
            nearest = np.argsort(np.abs(surface.deviations(sample)))[:core]
            surface = descend(surface, sample[:, nearest], None, 1e-2, 5)[0]
        return surface

    subsets = (sample[:, rng.choice(count, parameters + 1, replace=False)] for _ in range(_SUBSETS))
    tried = [starts(kind, subset, 1, 240)[0] for subset in subsets]
    leaders = [*sorted(tried, key=trimmed)[:_LEADERS], *starts(kind, sample, 3)]
    surface = min(map(concentrated, leaders), key=trimmed)

    # From the core outward, as the core alone understates the noise.
    sizes = np.abs(surface.deviations(points))
    kept: Mask = sizes <= np.quantile(sizes, core / count)
    for _ in range(40):
        spare = max(int(kept.sum()) - parameters, 1)
        scale = np.sqrt(np.square(sizes[kept]).sum() / spare)
        times = 1.1 * -scipy.special.stdtrit(spare / 2, 2e-4) if spare > 8 else 12
        if ((now := sizes <= max(times * scale, floor)) == kept).all():
            break
        kept = now
        picks = np.flatnonzero(kept)[:: int(kept.sum()) // 20_000 + 1]
        surface = descend(surface, points[:, picks], None, 1e-4, 50)[0]
        sizes = np.abs(surface.deviations(points))
    return kept
