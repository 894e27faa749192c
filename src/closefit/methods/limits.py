"""How large a normal row's distances from a model can be."""

import numpy as np
import scipy

from closefit.types import Floats


def t2_limit(k: int, n: float, alpha: float, *, training: bool) -> float:
    """Hotelling's T² on k components exceeds this with probability alpha."""
    if not k or n <= k + training:
        return np.inf
    if training:
        return float((n - 1) ** 2 / n * scipy.special.betaincinv(k / 2, (n - k - 1) / 2, 1 - alpha))
    return float(k * (n * n - 1) / (n * (n - k)) * scipy.special.fdtri(k, n - k, 1 - alpha))


def q_limit(variances: Floats, alpha: float) -> float:
    """The same for the squared residual, whose components have these variances."""
    if not variances.any():
        return 0.0
    unit = variances.max()
    first, second, third = (np.sum((variances / unit) ** power) for power in (1, 2, 3))
    h = 1 - 2 * first * third / (3 * second**2)
    if h < 0.1 or second**3 < 2 * third**2:
        # Pearson's three-moment fit, where a few variances dominate and a power cannot cope.
        dof = second**3 / third**2
        return float(unit * (first + third / second * (scipy.special.chdtri(dof, alpha) - dof)))
    # Jackson and Mudholkar: the h-th power is close to normal.
    spread = h * np.sqrt(2 * second) / first
    return float(
        unit
        * first
        * (1 + scipy.special.ndtri(1 - alpha) * spread + second * h * (h - 1) / first**2) ** (1 / h)
    )
