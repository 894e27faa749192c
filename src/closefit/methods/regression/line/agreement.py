"""Limits of agreement between two methods (Bland and Altman, 1986 and 1999)."""

import math
from typing import TypedDict

from closefit.inference.dispersion import coverage_factor
from closefit.types import Floats

_SDS = 1.96  # the papers' factor: 95% of normal differences are within so many SDs of their mean
_COMPARABLE = 5  # a line compares no methods if its slope is further than this factor from 1


class Agreement(TypedDict, total=False):
    """The fields in which a `StraightLine` says how y differs from x."""

    mean_difference: float
    limits_of_agreement: tuple[float, float]
    relative_limits: tuple[float, float]


def is_comparable(slope: float) -> bool:
    """Whether x and y may be one quantity, measured by two methods."""
    return 1 / _COMPARABLE < slope < _COMPARABLE


def agreement(x: Floats, y: Floats) -> Agreement:
    differences = y - x
    found = Agreement(
        mean_difference=float(differences.mean()), limits_of_agreement=_limits(differences)
    )
    if min(x.min(), y.min()) > 0:
        found["relative_limits"] = _limits(percent_differences(x, y))
    return found


def agreement_if_comparable(x: Floats, y: Floats, slope: float) -> Agreement:
    if not is_comparable(slope):
        return Agreement()
    return agreement(x, y)


def percent_differences(x: Floats, y: Floats) -> Floats:
    """y − x in percent of each pair's mean."""
    means = (x + y) / 2
    return 100 * (y - x) / means


def _limits(differences: Floats) -> tuple[float, float]:
    mean = float(differences.mean())
    deviations = differences - mean
    reach = _SDS * math.sqrt(deviations @ deviations / (len(differences) - 1))
    return mean - reach, mean + reach


def mean_and_limits(limits: tuple[float, float]) -> list[float]:
    lower, upper = limits
    return [(lower + upper) / 2, lower, upper]


def agreement_intervals(
    limits: tuple[float, float], n: int, level: float
) -> dict[str, tuple[float, float]]:
    """Student's intervals of the mean difference and of each limit, as in the 1999 paper."""
    mean, lower, upper = mean_and_limits(limits)
    reach = float(coverage_factor(level, n - 1)) * (upper - mean) / _SDS
    of_mean = reach / math.sqrt(n)
    of_limit = reach * math.sqrt(1 / n + _SDS**2 / (2 * (n - 1)))
    return {
        "mean_difference": (mean - of_mean, mean + of_mean),
        "lower_limit": (lower - of_limit, lower + of_limit),
        "upper_limit": (upper - of_limit, upper + of_limit),
    }
