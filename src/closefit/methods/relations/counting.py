"""How many equations there are: those within a tolerance, or all below a clear gap."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from closefit.engine import svd
from closefit.types import Floats
from .noise import Columns, Noise, estimate_noise

TOLERANCE = 0.05
_BY_CHANCE = 1e-3
_CLEAR_GAP, _LOOSEST = 3.5, 0.25
_BALANCE_GAP, _LOOSEST_BALANCE, _WORST_METER = 1.7, 0.65, 0.035
"""Less of a gap will do for equations without a constant term that hold as well as meters read."""


class Count(NamedTuple):
    noise: Noise | None
    """None if there is no equation."""
    rule: str
    nearest: float


def tightness_by_chance(rows: float, width: int) -> float:
    """What unrelated columns stay above, by the bound of Chen and Dongarra (2005)."""
    spare = rows - width
    if spare < 2:
        return 0.0
    return math.exp((math.log(_BY_CHANCE) + math.lgamma(spare + 1)) / spare) / (rows - 1)


def count_relations(columns: Columns, rows: int, tolerance: float | None) -> Count:
    """With a tolerance of the user's, that alone decides."""
    singular = svd(columns.root)[0]
    width = len(singular)
    limit = min(tolerance or TOLERANCE, tightness_by_chance(rows, width))
    tight, noise, rule = int(np.count_nonzero(singular[1:] < limit)), None, "tolerance"
    if tolerance is None and rows >= 3 * width + 10:
        if not np.isnan(columns.stated).any():
            noise, rule = _within_errors(columns, tight), "errors"
        if not noise:
            noise, rule = _below_a_gap(columns, singular, tight, rows), "gap"
    if not noise:
        loosest = (
            min(2 * singular[-tight], math.sqrt(singular[-tight] * singular[-tight - 1]))
            if tight
            else 0
        )
        noise, rule = estimate_noise(columns, tight, loosest) if tight else None, "tolerance"
    count = noise.count if noise else 0
    return Count(noise, rule, float(singular[-count - 1]) if count < width - 1 else math.nan)


def _floor_spread(count: int, rows: float) -> float:
    """How far sampling spreads the singular values of pure noise about 1, at the most."""
    return (math.sqrt(count) + 2.5) / math.sqrt(rows)


def _within_errors(columns: Columns, least: int) -> Noise | None:
    """Stated errors are seldom good to more than a third."""
    if not columns.stated.any():
        return None
    noise = estimate_noise(columns, 1, 1.0)
    edge = 1.33 + _floor_spread(len(noise.sd) // 2, columns.n)
    count = int(np.count_nonzero(noise.singular[1:] < edge))
    return replace(noise, count=count) if count > least else None


def _below_a_gap(columns: Columns, singular: Floats, least: int, rows: int) -> Noise | None:
    """The most balances that independent errors explain, or else all below the clearest gap."""
    width = len(singular)
    most = int(np.count_nonzero(singular[1:] < _LOOSEST_BALANCE * (1 - math.sqrt(width / rows))))
    counts = np.arange(max(least, 1), most + 1)

    def gaps(singular: Floats) -> Floats:
        return singular[-counts - 1] / singular[-counts]

    plain = gaps(singular)
    if not len(counts):
        return None
    meters = np.where(
        np.isnan(columns.stated), np.minimum(0.02 * columns.sizes, 0.6), columns.stated
    )
    by_size = svd(columns.root / np.maximum(meters, 1e-9))[0]
    either = np.maximum(plain, gaps(by_size)) * (by_size[-counts] < 2 * _WORST_METER / 0.02)
    likely = [i for i in np.argsort(-either)[:4] if either[i] > 1.3 and counts[i] > least]
    for count in sorted(counts[likely].tolist(), reverse=True):
        if _are_balances(columns, noise := estimate_noise(columns, count, _LOOSEST_BALANCE)):
            return noise
    clear = np.where((singular[-counts] < _LOOSEST) & (counts > least), plain, 0.0)
    if clear.max() < _CLEAR_GAP:
        return None
    count = int(counts[clear.argmax()])
    return estimate_noise(columns, count, singular[-count] * math.sqrt(_CLEAR_GAP))


def _are_balances(columns: Columns, noise: Noise) -> bool:
    thin, floor = noise.vectors[-noise.count :], noise.singular[-noise.count :]
    means, shares = columns.means / noise.sd, np.vecdot(thin.T, thin.T)
    constants = np.linalg.norm(thin @ means) / math.sqrt(shares @ means**2 or 1.0)
    return bool(
        noise.gap > _BALANCE_GAP
        and np.abs(floor - 1).max() < 0.1 + _floor_spread(noise.count, columns.n)
        and constants < 0.15
        and shares @ (noise.sd / columns.sizes) < _WORST_METER * noise.count
        and noise.looseness(columns) < _LOOSEST_BALANCE
    )
