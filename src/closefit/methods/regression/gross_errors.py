"""Errors in the response that are large enough to choose k, or to decide the fit.

Bad fits that could sway k are set aside while it is chosen. Those of them that are *gross* stay out
of the fit too. A gross error's square exceeds those of all smaller errors together. At the mean
leverage, that is a Cook's distance above 1 (Cook and Weisberg, 1982). Gross errors are few: more
than √n of like size are a minority that follows another rule.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from closefit.sources import Block, stack
from closefit.types import Floats
from .cross_validation import FEWEST_FOLDS, CrossValidation
from .replicates import is_continuous
from .residuals import Residuals
from .survey import MOST_NAMED
from .validation import OddRow

_SWAYING = 0.2  # bad fits with this share of the squared errors could decide k
_MOST_SUSPECTS = 0.1  # the search ends once this share of the rows is set aside
_FALSE_REMOVALS = 0.001  # how often a clean calibration loses a row, however small it is


class Screened(NamedTuple):
    """What the search for bad fits has decided."""

    fitted: CrossValidation  # of all rows but those left out
    k: int
    bad_fits: list[OddRow]  # the worst first
    suspects: int  # how many of them were set aside while k was chosen
    left_out: list[OddRow]


def screen(of_all: CrossValidation, keep_gross: bool) -> Screened:
    """Chooses k without the bad fits that could sway it, and leaves out the gross ones."""
    clean = of_all
    if of_all.wanted == "auto" or not keep_gross:
        clean = _without_suspects(of_all)
    k = min(clean.k, of_all.curve.most)
    if clean.without is None:
        return Screened(of_all, k, of_all.bad_fits(k), suspects=0, left_out=[])

    others = clean.residuals(k)
    suspects = Residuals.fitted(others.fit, clean.without)
    sizes = suspects.sizes(clean.robust_sd(k))
    named = suspects.named(np.ones(len(sizes), bool), sizes)
    left_out = [] if keep_gross else named[: _gross_count(sizes, clean, others)]
    fitted = of_all
    if len(left_out) == len(sizes):
        fitted = clean
    elif left_out:
        fitted = replace(of_all, without=_rows_of(left_out, clean.without))
    bad_fits = sorted([*named, *clean.bad_fits(k)], key=lambda odd: -odd.size)
    return Screened(fitted, min(k, fitted.curve.most), bad_fits, len(sizes), left_out)


def _without_suspects(current: CrossValidation) -> CrossValidation:
    """Repeats a cross-validation without the bad fits, while those could have decided k."""
    fewest_rows = (1 - _MOST_SUSPECTS) * current.whole.centroid.rows
    while current.whole.centroid.rows > fewest_rows:
        k = current.k
        if current.wanted == "auto" and not current.is_tall:  # where no k costs a pass
            k = current.curve.best
        bad_fits = current.bad_fits(k)
        if sum(odd.size**2 for odd in bad_fits) <= _SWAYING * current.whole.centroid.rows:
            break
        suspects = _rows_of(bad_fits, current.residuals(k).block)
        if current.without is not None:
            suspects = stack([current.without, suspects])
        cleaner = replace(current, without=suspects)
        if len(cleaner.folds) < FEWEST_FOLDS or not cleaner.has_rank:
            break
        current = cleaner
    return current


def _gross_count(sizes: Floats, clean: CrossValidation, others: Residuals) -> int:
    """How many of the suspects' errors are gross. Their `sizes` are in the others' SDs."""
    if not is_continuous(others.measured):  # the suspects are a rare class
        return 0
    squares = np.sort(sizes)[::-1] ** 2
    smaller_squares = np.append(np.cumsum(squares[:0:-1])[::-1], 0.0) + clean.whole.centroid.n
    is_gross = squares > np.maximum(smaller_squares, others.critical_size(_FALSE_REMOVALS) ** 2)
    few = min(round(math.sqrt(clean.samples) * clean.replicates), MOST_NAMED)
    return int(np.flatnonzero(is_gross[:few]).max(initial=-1)) + 1


def _rows_of(named: list[OddRow], block: Block) -> Block:
    return block.take(np.isin(block.positions, [odd.row for odd in named]))
