"""York's line: the most likely one, where each point has its own errors."""

from typing import NamedTuple

import numpy as np
import scipy

from closefit.types import EPSILON, Columns, Data, Floats, Missing
from .points import no_best_line, points
from .result import StraightLine

# Trial slopes in units of the points' own spread: even in angle, and dense near both axes.
_POSITIVE = np.unique(
    [*np.tan(np.linspace(0.02, np.pi / 2 - 0.02, 40)), *np.geomspace(1e-9, 1e9, 36)]
)
_SLOPES = np.concatenate([-_POSITIVE[::-1], _POSITIVE])


class _Trial(NamedTuple):
    """York's quantities at one slope."""

    slope: float
    weights: Floats
    centre: tuple[float, float]
    misfits: Floats
    adjusted: Floats
    """Each point's most likely true x, less the centre's."""

    @property
    def chi_square(self) -> float:
        return float(self.weights @ self.misfits**2)

    @property
    def gradient(self) -> float:
        """Half the derivative of χ² by the slope."""
        return -float(self.weights @ (self.adjusted * self.misfits))


def york(
    x: Data,
    y: Data,
    sx: Data,
    sy: Data,
    r: Data = 0,
    *,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing = "drop",
) -> StraightLine:
    """Fits a line to points with known errors in x and y (York and others, 2004).

    Args:
        x: (n,), or a table.
        y: (n,), or the name of the table's column.
        sx: The standard errors of x: one per point, one for all, or a column. They are absolute.
        sy: Those of y.
        r: The correlation of each point's two errors.
        columns: The table's column for x, where it has others.

    The other arguments mean what they do in `pca`.

    Returns:
        The line, with its errors and MSWD.

    Raises:
        ClosefitError: If an error is negative, or the best line is vertical.

    Examples:
        >>> round(cf.york("examples/pearson.csv", "y", sx=0.1, sy=0.2).slope, 4)
        -0.5414
    """
    given = points(2, missing, columns, exclude, x=x, y=y, sx=sx, sy=sy, r=r)
    xs, ys, x_errors, y_errors, correlations = given.values
    valid = (np.minimum(x_errors, y_errors) >= 0) & (x_errors + y_errors > 0)
    given.require(valid, "errors are not negative, and not both 0")
    given.require(np.abs(correlations) < 1, "the errors' correlation is between -1 and 1")
    x0, y0, x_unit = xs.mean(), ys.mean(), np.ptp(xs)
    y_unit = np.ptp(ys) or y_errors.max() or 1.0
    u, v, su, sv = (xs - x0) / x_unit, (ys - y0) / y_unit, x_errors / x_unit, y_errors / y_unit
    uu, vv, uv = su**2, sv**2, correlations * su * sv

    def trial(slope: float) -> _Trial:
        weights = 1 / np.maximum(vv + slope**2 * uu - 2 * slope * uv, 1e-200)
        centre = weights @ u / weights.sum(), weights @ v / weights.sum()
        misfits = (v - centre[1]) - slope * (u - centre[0])
        adjusted = u - centre[0] + weights * misfits * (slope * uu - uv)
        return _Trial(slope, weights, centre, misfits, adjusted)

    def gradient(slope: float) -> float:
        return trial(slope).gradient

    # χ² can have several minima, and York's own iteration finds any one of them, or none.
    gradients = np.array(list(map(gradient, _SLOPES)))
    valleys = np.flatnonzero((gradients[:-1] < 0) & (gradients[1:] >= 0))
    minima = [
        scipy.optimize.brentq(gradient, *_SLOPES[i : i + 2], xtol=1e-18, rtol=4 * EPSILON)
        for i in valleys
    ]
    best = min(map(trial, minima), key=lambda found: found.chi_square, default=None)
    if best is None or best.chi_square >= trial(_SLOPES[-1] * 1e3).chi_square:
        raise no_best_line()

    total = best.weights.sum()
    pivot = best.weights @ best.adjusted / total
    spare = len(xs) - 2
    stated = tuple(e if isinstance(e, str) else float(e) for e in (sx, sy, r) if np.isscalar(e))  # type: ignore[arg-type]
    return StraightLine(
        method="york",
        **given.fields,
        slope=float(best.slope * y_unit / x_unit),
        slope_error=float((best.weights @ (best.adjusted - pivot) ** 2) ** -0.5 * y_unit / x_unit),
        pivot=float(x0 + (best.centre[0] + pivot) * x_unit),
        height=float(y0 + (best.centre[1] + best.slope * pivot) * y_unit),
        height_error=float(total**-0.5 * y_unit),
        mswd=best.chi_square / spare if spare else np.nan,
        stated=stated if len(stated) == 3 else None,
    )
