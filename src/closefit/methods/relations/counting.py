"""How many equations there are: those within a tolerance, or all below an eigenvalue gap."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from closefit.engine import svd
from closefit.types import Floats
from .noise import Noise, NoisyColumns, estimate_noise

Rule: TypeAlias = Literal["tolerance", "gap", "errors"]

TOLERANCE = 0.05
_BY_CHANCE = 1e-3  # the rate at which unrelated columns may seem to obey an equation

_ROWS_PER_COLUMN = 3  # with fewer rows for each column, chance opens eigenvalue gaps
_SPARE_ROWS = 10  # the further rows needed, since chance does most in a small table

_FLOOR_MARGIN = 2.5  # standard deviations by which noise may pass the edge of its spectrum
_UNDERSTATED = 1.33  # stated errors are seldom good to more than a third

_CLEAR_GAP = 3.5  # a gap is clear if the next combination is so many times looser
_LOOSEST = 0.25  # a looser combination is a correlation and no equation, whatever gap follows

# Balances are equations between meters, whose residuals independent errors explain.
_BALANCE_GAP = 1.7  # a smaller gap will do for them, since they pass the tests below as well
_LOOSEST_BALANCE = 0.65  # steady flows vary little beside their errors, so a balance may be loose
_WORST_METER = 0.035  # the largest mean relative error that is believed of meters
_UNEVEN_FLOOR = 0.1  # residuals may differ by this share from what the errors give, beyond chance
_MOST_CONSTANT = 0.15  # what goes in comes out, so a constant term is below this share of the rest

# Estimating errors is slow, so only the counts with the widest gaps under guessed errors are tried.
_MOST_TRIED = 4  # bounds the time
_LEAST_GAP = 1.3  # a narrower gap is unlikely to widen to that of a balance
_USUAL_METER = 0.02  # the relative error that is guessed for a column
_MOST_GUESSED = 0.6  # a guess is at most this share of the column's spread, to leave it a signal
_LEAST_GUESSED = 1e-9  # stands for an error of 0, since columns are divided by their errors


class Count(NamedTuple):
    """The errors, if there is an equation; the rule that counted; the nearest miss's tightness."""

    noise: Noise | None = None
    rule: Rule = "tolerance"
    nearest: float = math.nan


def tightness_by_chance(rows: float, width: int) -> float:
    """The tightness that unrelated columns stay above, by the bound of Chen and Dongarra (2005)."""
    spare = rows - width
    if spare < 2:
        return 0.0
    return math.exp((math.log(_BY_CHANCE) + math.lgamma(spare + 1)) / spare) / (rows - 1)


def count_relations(columns: NoisyColumns, rows: int, tolerance: float | None) -> Count:
    """Counts by stated errors, a gap or the tolerance. A tolerance of the user's decides alone."""
    singular = svd(columns.root)[0]
    width = len(singular)
    limit = min(tolerance or TOLERANCE, tightness_by_chance(rows, width))
    tight = int(np.count_nonzero(singular[1:] < limit))

    def counted(noise: Noise, rule: Rule) -> Count:
        if noise.count == width - 1:
            return Count(noise, rule)
        return Count(noise, rule, float(singular[-noise.count - 1]))

    if tolerance is None and rows >= _ROWS_PER_COLUMN * width + _SPARE_ROWS:
        noise = _within_errors(columns, tight)
        if noise:
            return counted(noise, "errors")
        noise = _below_a_gap(columns, singular, tight, rows)
        if noise:
            return counted(noise, "gap")
    if not tight:
        return Count(nearest=float(singular[-1]))
    loosest = min(2 * singular[-tight], math.sqrt(singular[-tight] * singular[-tight - 1]))
    return counted(estimate_noise(columns, tight, loosest), "tolerance")


def _floor_spread(count: int, rows: float) -> float:
    """How far sampling spreads the singular values of pure noise about 1, at the most."""
    return (math.sqrt(count) + _FLOOR_MARGIN) / math.sqrt(rows)


def _within_errors(columns: NoisyColumns, least: int) -> Noise | None:
    """The equations that the errors explain, if all are stated and they explain over `least`."""
    if np.isnan(columns.stated).any() or not columns.stated.any():
        return None
    noise = estimate_noise(columns, 1, 1.0)
    edge = _UNDERSTATED + _floor_spread(len(noise.sd) // 2, columns.n)
    count = int(np.count_nonzero(noise.singular[1:] < edge))
    return replace(noise, count=count) if count > least else None


def _below_a_gap(columns: NoisyColumns, singular: Floats, least: int, rows: int) -> Noise | None:
    """The most balances that independent errors explain, or else all below the clearest gap."""
    width = len(singular)
    most = int(np.count_nonzero(singular[1:] < _LOOSEST_BALANCE * (1 - math.sqrt(width / rows))))
    counts = np.arange(max(least, 1), most + 1)
    if not len(counts):
        return None
    plain = singular[-counts - 1] / singular[-counts]
    guessed = np.minimum(_USUAL_METER * columns.sizes, _MOST_GUESSED)
    meters = np.where(np.isnan(columns.stated), guessed, columns.stated)
    by_size = svd(columns.root / np.maximum(meters, _LEAST_GUESSED))[0]
    widest = np.maximum(plain, by_size[-counts - 1] / by_size[-counts])
    widest = np.where(by_size[-counts] < 2 * _WORST_METER / _USUAL_METER, widest, 0.0)
    tried = np.argsort(-widest)[:_MOST_TRIED]
    likely = [int(counts[i]) for i in tried if widest[i] > _LEAST_GAP and counts[i] > least]
    for count in sorted(likely, reverse=True):
        noise = estimate_noise(columns, count, _LOOSEST_BALANCE)
        if _are_balances(columns, noise):
            return noise
    clear = np.where((singular[-counts] < _LOOSEST) & (counts > least), plain, 0.0)
    if clear.max() < _CLEAR_GAP:
        return None
    count = int(counts[clear.argmax()])
    return estimate_noise(columns, count, singular[-count] * math.sqrt(_CLEAR_GAP))


def _are_balances(columns: NoisyColumns, noise: Noise) -> bool:
    thin = noise.vectors[-noise.count :]
    floor = noise.singular[-noise.count :]
    means = columns.means / noise.sd
    shares = np.vecdot(thin.T, thin.T)
    constants = np.linalg.norm(thin @ means) / math.sqrt(shares @ means**2 or 1.0)
    return bool(
        noise.gap > _BALANCE_GAP
        and np.abs(floor - 1).max() < _UNEVEN_FLOOR + _floor_spread(noise.count, columns.n)
        and constants < _MOST_CONSTANT
        and shares @ (noise.sd / columns.sizes) < _WORST_METER * noise.count
        and noise.looseness(columns) < _LOOSEST_BALANCE
    )
