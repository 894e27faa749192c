from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from closefit.inference.trimming import (
    best_starts,
    core_size,
    elemental_subsets,
    grow,
    least_trimmed_squares,
    settle,
)


@dataclass(frozen=True)
class Location:
    centre: float
    variance: float = np.nan

    def fit(self, rows):
        return Location(rows.mean(), rows.var())

    def residuals(self, rows):
        return np.square(rows[:, 0] - self.centre)


def search(rows, share=0.5):
    size = core_size(len(rows), 1, share)
    starts = [Location(rows[i, 0]) for (i,) in elemental_subsets(len(rows), 1, 50)]
    best = best_starts(np.array([start.residuals(rows) for start in starts]), size, 5)
    return least_trimmed_squares([starts[i] for i in best], rows, size)


def grown_from(core, rows):
    return grow(core.model, rows, lambda model: model.residuals(rows) / (16 * model.variance))


@pytest.mark.parametrize("seed", range(5))
def test_the_core_is_the_best_of_all_subsets(seed):
    rows = np.random.default_rng(seed).standard_cauchy((12, 1))
    best = min(combinations(range(12), core_size(12, 1)), key=lambda core: rows[list(core)].var())
    core = search(rows)
    assert_array_equal(core.rows, best)
    assert core.trimmed_sum == pytest.approx(len(best) * rows[core.rows].var())


def test_a_poor_start_is_concentrated(rng):
    rows = np.r_[rng.normal(size=600), rng.uniform(5, 50, 400)][:, None]
    assert least_trimmed_squares([Location(12.0)], rows, 500).model.centre == pytest.approx(
        0, abs=0.3
    )


@pytest.mark.parametrize("outliers", [0, 200, 480])
def test_a_core_grows_to_all_good_rows(rng, outliers):
    rows = rng.normal(size=(1000, 1))
    rows[:outliers] += 12
    grown = grown_from(search(rows), rows)
    assert not grown.accepted[:outliers].any()
    assert grown.accepted[outliers:].mean() > 0.995
    assert grown.model.centre == rows[grown.accepted].mean()


def test_a_smaller_share_finds_a_minority(rng):
    rows = np.r_[rng.normal(70, 0.01, 250), rng.uniform(0, 50, 750)][:, None]
    assert search(rows).model.centre < 50
    assert_array_equal(grown_from(search(rows, share=0.2), rows).accepted, np.arange(1000) < 250)


def test_growth_stops_before_too_few_rows_are_fitted():
    rows, start = np.arange(10.0)[:, None], Location(0.4)
    grown = grow(start, rows, lambda model: model.residuals(rows), fewest=3)
    assert (grown.model, grown.accepted.sum()) == (start, 2)


def test_a_core_is_a_majority_that_shows_some_noise():
    assert [core_size(n, 3) for n in (4, 5, 10, 11, 1000)] == [4, 5, 7, 8, 502]
    assert core_size(1005, 3, share=0.25) == 255


def test_subsets_have_distinct_rows_and_are_all_equally_likely():
    subsets, counts = np.unique(
        np.sort(elemental_subsets(6, 3, 20_000)), axis=0, return_counts=True
    )
    assert_array_equal(subsets, list(combinations(range(6), 3)))
    assert np.abs(counts - 1000).max() < 120


def test_settling_ends_when_a_verdict_repeats_or_no_refit_or_round_is_left():
    def halved(refit=lambda fit, verdict: verdict, **options):
        return settle(40, judge=lambda fit: max(fit // 2, 5), refit=refit, **options)

    assert halved() == (5, 5)
    assert halved(most=2) == (10, 10)
    assert halved(last=20) == (40, 20)
    assert halved(refit=lambda fit, verdict: verdict if verdict > 10 else None) == (20, 10)
