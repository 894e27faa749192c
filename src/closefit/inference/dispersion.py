"""Standard errors rest on the errors that the user states, unless the scatter refutes those."""

import math
from typing import NamedTuple

import scipy

from closefit.display import number

_REFUTED_BELOW = 0.05


class Dispersion(NamedTuple):
    """The scatter about a fit, as the mean squared weighted deviation (Wendt and Carl, 1991)."""

    mswd: float
    spare: float
    """Its degrees of freedom."""

    @property
    def p_value(self) -> float:
        """The chance of so much scatter if the stated errors are right."""
        if self.spare <= 0:
            return math.nan
        return float(scipy.special.chdtrc(self.spare, self.mswd * self.spare))

    @property
    def excessive(self) -> bool:
        return self.p_value < _REFUTED_BELOW

    @property
    def widening(self) -> float:
        """What errors that rest on the stated ones are multiplied by."""
        return math.sqrt(self.mswd) if self.excessive else 1.0

    @property
    def dof(self) -> float:
        """The degrees of freedom of such errors."""
        return self.spare if self.excessive else math.inf

    def verdict(self) -> str:
        if self.spare <= 0:
            return "Errors rest on the stated ones, which no point is spare to test."
        found = f"The MSWD is {number(self.mswd, 4)} (p = {number(self.p_value, 2)})"
        if not self.excessive:
            return f"{found}: the scatter is within the stated errors, on which intervals rest."
        return (
            f"{found}: the scatter is beyond the stated errors, so errors and intervals are "
            f"widened {number(self.widening, 3)} times."
        )
