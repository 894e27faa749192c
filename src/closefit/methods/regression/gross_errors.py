"""Errors in the response that are large enough to choose k, or to decide the fit.

Bad fits that could sway k are set aside while it is chosen. Those of them that are *gross* stay out
of the fit too. A gross error's square exceeds those of all smaller errors together. At the mean
leverage, that is a Cook's distance above 1 (Cook and Weisberg, 1982).
"""

from dataclasses import replace

import numpy as np

from closefit.inference.trimming import settle
from closefit.sources import Block, stack
from .cross_validation import FEWEST_FOLDS, CrossValidation
from .replicates import is_continuous
from .residuals import Residuals
from .validation import OddRow

_SWAYING = 0.2  # bad fits with this share of the squared errors could decide k
_ROWS_PER_SUSPECT = 10  # the search ends once one row in so many is set aside
# More samples than these, with errors of like size, are a minority that follows another rule.
_FEW_SAMPLES = 3
_FEW_SHARE = 0.02
_FALSE_REMOVALS = 0.001  # how often a clean calibration loses a row, however small it is


def without_suspects(validation: CrossValidation) -> CrossValidation:
    """Repeats a cross-validation without the bad fits, while those could have decided k."""
    rows = validation.whole.centroid.rows

    def suspects(current: CrossValidation) -> Block | None:
        if rows - current.whole.centroid.rows >= rows / _ROWS_PER_SUSPECT:
            return None
        k = current.k
        if current.wanted == "auto" and not current.is_tall:  # where no k costs a pass
            k = current.curve.best
        bad_fits = current.bad_fits(k)
        if sum(odd.size**2 for odd in bad_fits) <= _SWAYING * current.whole.centroid.rows:
            return None
        return _rows_of(bad_fits, current.residuals(k).block)

    def refit(current: CrossValidation, found: Block | None) -> CrossValidation | None:
        if found is None:
            return None
        if current.without is not None:
            found = stack([current.without, found])
        cleaner = replace(current, without=found)
        if len(cleaner.folds) < FEWEST_FOLDS or not cleaner.has_rank:
            return None
        return cleaner

    clean, _ = settle(validation, judge=suspects, refit=refit, same=lambda *_: False, most=rows)
    return clean


def judge_suspects(clean: CrossValidation, k: int) -> tuple[list[OddRow], int]:
    """The rows set aside, the worst first, and how many of the first are gross errors."""
    if clean.without is None:
        return [], 0
    others = clean.residuals(k)
    sd = clean.robust_sd(k)
    suspects = Residuals.fitted(others.fit, clean.without)
    sizes = suspects.sizes(sd)
    named = suspects.named(np.ones(len(sizes), bool), sizes)
    if not is_continuous(others.measured):  # the suspects are a rare class
        return named, 0

    squares = np.sort(sizes)[::-1] ** 2
    smaller_squares = np.append(np.cumsum(squares[:0:-1])[::-1], 0.0) + clean.whole.centroid.n
    is_gross = squares > np.maximum(smaller_squares, others.critical_size(_FALSE_REMOVALS) ** 2)
    few = max(_FEW_SAMPLES, _FEW_SHARE * clean.samples) * clean.replicates
    most = min(round(few), len(named))
    return named, int(np.flatnonzero(is_gross[:most]).max(initial=-1)) + 1


def leaving_out(
    gross: list[OddRow], found: CrossValidation, clean: CrossValidation
) -> CrossValidation:
    """The cross-validation of all rows but the gross errors, which are among clean's suspects."""
    if not gross or clean.without is None:
        return found
    if len(gross) == len(clean.without):
        return clean
    return replace(found, without=_rows_of(gross, clean.without))


def _rows_of(named: list[OddRow], block: Block) -> Block:
    return block.take(np.isin(block.positions, [odd.row for odd in named]))
