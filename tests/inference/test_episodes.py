"""When an episode ends, and what it names."""

import numpy as np
import pytest

from closefit.inference.episodes import OpenEpisode, main_columns


def after(alarms, alpha=0.01):
    """An episode of so many alarms in the rows from 0."""
    episode = OpenEpisode(("a", "b"), alpha, 0, None)
    for row in range(alarms):
        episode.add(row, None, 2.0, np.array([1.0, 0.0]), ())
    return episode


@pytest.mark.parametrize(
    ("alarms", "alpha", "quiet"), [(1, 0.01, 4), (3, 0.01, 12), (30, 0.01, 20), (1, 0.05, 2)]
)
def test_an_episode_outlasts_four_quiet_rows_for_each_alarm(alarms, alpha, quiet):
    assert after(alarms, alpha).reaches(alarms + quiet)
    assert not after(alarms, alpha).reaches(alarms + quiet + 1)


def test_an_episode_names_the_equations_that_it_often_breaks():
    episode = after(0)
    for row, broken in enumerate(["abc", "ab", "a", "a", "a", "a"]):
        episode.add(row, None, 2.0, np.array([1.0, 0.0]), tuple(broken))
    assert episode.episode().equations == {"a": 1, "b": 1 / 3}


@pytest.mark.parametrize(
    ("shares", "named"),
    [
        ([0.6, 0.21, 0.19], 2),
        ([0.3, 0.25, 0.25, 0.2], 3),
        ([0.2, 0.2, 0.2, 0.2, 0.2 - 1e-13], 5),
        ([1 / 12] * 12, 3),
    ],
)
def test_the_main_columns_have_a_third_of_the_first_s_blame_or_tie_with_it(shares, named):
    assert list(main_columns("abcdefghijkl", np.array(shares))) == list("abcde"[:named])
