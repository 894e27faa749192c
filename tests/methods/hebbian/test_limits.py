"""The learner at the edges: huge values, missing directions, low rank and a forgotten start."""

import numpy as np
import pytest

import closefit as cf
from tests.helpers import angle, planted

TWO_COMPONENTS = [5, 4, *[1] * 58]


@pytest.mark.parametrize("first_huge_row", [0, 50])
def test_values_whose_squares_overflow_are_refused(rng, first_huge_row):
    rows = rng.normal(size=(99, 4))
    cf.NeuralPCA(2).update(rows * 1e130)
    rows[first_huge_row:] *= 1e160
    with pytest.raises(cf.ClosefitError, match="large"):
        cf.NeuralPCA(2).update(rows)


def test_weights_that_explode_are_refused_before_they_overflow(rng):
    rows = rng.normal(size=(12, 2))
    rows[10:] *= 1e4
    with pytest.raises(cf.ClosefitError, match="diverged"):
        cf.NeuralPCA(1, rate=1).update(rows)


def test_columns_that_start_constant_are_learned(rng):
    rows = np.zeros((3000, 20))
    rows[:, 0] = rng.normal(0, 3, 3000)
    rows[50:, -1] = rng.normal(size=2950)
    assert angle(cf.NeuralPCA(2).update(rows).model().components, np.eye(20)[[0, -1]]) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_components_beyond_the_rank_are_zero_and_are_not_judged(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(3000, 2)) * [3, 1] @ rng.normal(size=(2, 20))
    learner = cf.NeuralPCA(3).fit(rows)
    assert learner.model().converged
    assert learner.model().variances[2] == 0
    progress = learner.experience.progress
    angle, _ = progress.sketch.audit(progress.layer.components()[1], 3, scaled=False)
    assert angle < 0.1


def audited_angle(rng, spreads, kept):
    """How far the sketch thinks that the first two of some exact components are from the truth."""
    rows = planted(rng, 4000, spreads)[0]
    sketch = cf.NeuralPCA(2).update(rows).experience.progress.sketch
    angle, _ = sketch.audit(cf.pca(rows).components[kept], 2, scaled=False)
    return angle


def test_many_small_variances_are_not_taken_for_a_forgotten_one(rng):
    assert audited_angle(rng, [4, 1.6, *[1] * 198], kept=slice(7)) < np.pi / 2


def test_a_forgotten_direction_is_noticed(rng):
    assert audited_angle(rng, [6, 5, 3, *[0.3] * 57], kept=[0, *range(2, 8)]) == np.pi / 2


@pytest.mark.parametrize("change", [2000, 2100, 2200, 2300])
def test_the_model_follows_within_its_memory_whenever_the_change_comes(rng, change):
    before = planted(rng, change, TWO_COMPONENTS)[0]
    after, axes = planted(rng, 400, TWO_COMPONENTS)
    model = cf.NeuralPCA(2, memory=400).update(before).update(after).model()
    assert angle(model.components, axes[:2]) < 0.5


def test_a_learner_that_forgets_does_not_understate_its_error(rng):
    rows, axes = planted(rng, 3000, TWO_COMPONENTS)
    learner = cf.NeuralPCA(2, memory=400).update(rows[:1500])
    models = [learner.update(part).model() for part in np.split(rows[1500:], 30)]
    estimated = np.mean([model.angle_error for model in models])
    assert estimated > np.mean([angle(model.components, axes[:2]) for model in models])
