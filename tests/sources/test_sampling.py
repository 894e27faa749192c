"""The one sampler."""

import numpy as np
import pytest

from closefit.sources.sampling import sample_among, sample_of


@pytest.mark.parametrize("wanted", [1, 7, 2000])
@pytest.mark.parametrize("rows", [0, 1, 3, 18, 19, 2000, 5236, 5237, 200_000])
def test_a_sample_of_consecutive_rows_is_those_of_lowest_priority(rows, wanted):
    assert np.array_equal(sample_of(rows, wanted), sample_among(np.arange(rows), wanted))


def test_a_sample_takes_no_room_for_the_rows_that_it_skips():
    picks = sample_of(10**12, 100)
    assert np.histogram(picks, bins=10, range=(0, 10**12))[0].min() >= 8
