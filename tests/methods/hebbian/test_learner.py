import signal
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.preprocessing import scale

import closefit as cf
from tests.helpers import COMMAND, INTERACTIVE, PENGUINS, angle, assert_orthonormal, planted

each_rule = pytest.mark.parametrize("rule", ["gha", "apex", "ccipca"])


@cache
def table(name):
    rows = getattr(datasets, f"load_{name}")().data
    return rows if name == "wine" else scale(rows)


def degrees(model, truth):
    return np.degrees(angle(model.components, truth))


@each_rule
@pytest.mark.parametrize("name", ["digits", "breast_cancer", "wine"])
@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e6, 0), (1e-6, 0), (1, 1e6)])
def test_real_tables_need_no_tuning(rule, name, factor, offset):
    rows = table(name) * factor + offset
    exact, scatter = cf.pca(rows, 5), cf.Scatter.of(rows)
    for seed in range(10 if (factor, offset) == (1, 0) else 2):
        once = cf.NeuralPCA(5, rule).update(np.random.default_rng(seed).permutation(rows)).model()
        assert scatter.variance_along(once.components).sum() > 0.97 * exact.variances.sum()
        model = cf.NeuralPCA(5, rule, seed=seed).fit(rows, epochs=20).model()
        assert degrees(model, exact.components) < min(3, 2 * np.degrees(model.angle_error))
        assert_allclose(model.variances, exact.variances, rtol=1e-2)


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_ojas_rule_finds_a_separated_first_component(name):
    first = cf.pca(table(name), 1).components
    for seed in range(10):
        assert degrees(cf.NeuralPCA(1, "oja", seed=seed).fit(table(name), 20).model(), first) < 1


@each_rule
def test_memory_follows_a_rotation(rng, rule):
    spreads = [5, 4, 3, *[1] * 27]
    before, (after, axes) = planted(rng, 20_000, spreads)[0], planted(rng, 5000, spreads, mean=9)
    assert (
        degrees(cf.NeuralPCA(3, rule, memory=1000).update(before).update(after).model(), axes[:3])
        < 10
    )
    assert degrees(cf.NeuralPCA(3, rule).update(before).update(after).model(), axes[:3]) > 30


@given(
    st.sampled_from(["gha", "apex", "ccipca"]),
    st.lists(st.integers(0, 178), max_size=6),
    st.booleans(),
)
def test_cuts_and_a_saved_pause_change_nothing(tmp_path, rule, cuts, scaled):
    rows, learner = table("wine"), cf.NeuralPCA(2, rule, scale=scaled, memory=100)
    for part in np.split(rows, sorted(cuts)):
        learner.update(part).save(tmp_path / "learner")
        learner = cf.load(tmp_path / "learner")
    unbroken = cf.NeuralPCA(2, rule, scale=scaled, memory=100).update(rows)
    assert_array_equal(learner.model().components, unbroken.model().components)
    assert_array_equal(learner.curve, unbroken.curve)


def test_epochs_resume_and_stop(tmp_path):
    rows = table("digits")
    cf.NeuralPCA(5).fit(rows).save(tmp_path / "learner")
    resumed = cf.load(tmp_path / "learner")
    assert not resumed.model().converged
    assert "not converged" in repr(resumed.model())
    assert_array_equal(
        resumed.fit(rows).model().components, cf.NeuralPCA(5).fit(rows, 2).model().components
    )
    done = cf.NeuralPCA(2).fit(table("wine"), 500)
    assert done.model().converged
    assert done.n < 10 * 178


def test_sorted_rows_and_a_learned_scale():
    rows = table("wine")[np.argsort(table("wine")[:, -1])]
    exact, frame = cf.pca(rows, 3, scale=True), pd.DataFrame(rows)
    fitted = cf.NeuralPCA(3, scale=True).fit(frame, 20).model()
    assert degrees(fitted, exact.components) < 3
    streamed = (
        cf.NeuralPCA(3, scale=True)
        .update(np.random.default_rng(0).permutation(np.tile(rows, (30, 1))))
        .model()
    )
    assert_allclose(streamed.scale, exact.scale, rtol=0.01)
    assert_allclose(streamed.variances, exact.variances, rtol=0.05)
    assert_allclose(streamed.mean, exact.mean)


@each_rule
def test_few_constant_and_low_rank_rows(rng, rule):
    learner = cf.NeuralPCA(3, rule)
    for row in np.full((40, 20), 0.1):
        learner.update(row)
    assert learner.model().rank == 0
    axes = np.linalg.qr(rng.normal(size=(20, 2)))[0].T
    model = learner.update(0.1 + rng.normal(size=(3000, 2)) * [3, 1] @ axes).model()
    assert_orthonormal(model.components)
    assert np.degrees(angle(model.components[:2], axes)) < 1
    assert cf.NeuralPCA(3, rule).update(rng.normal(size=(2, 20))).model().rank == 1


def test_a_bad_block_is_refused_whole(rng):
    rows = rng.normal(size=(300_000, 8))
    learner = cf.NeuralPCA(2).update(rows[:100])
    before = learner.model().components
    rows[-1, 0] = np.inf
    for bad in rows, rows[:9, :5], [["a"] * 8]:
        with pytest.raises(cf.ClosefitError):
            learner.update(bad)
    assert_array_equal(learner.model().components, before)
    assert learner.update([np.nan] * 8).model().dropped == 1


@pytest.mark.parametrize("rule", ["gha", "apex"])
def test_a_constant_rate_learns_or_diverges(rng, rule):
    rows, axes = planted(rng, 5000, [3, 2, *[0.5] * 10])
    assert degrees(cf.NeuralPCA(2, rule, rate=0.002).update(rows).model(), axes[:2]) < 5
    with pytest.raises(cf.ClosefitError, match="diverged under rate=5"):
        cf.NeuralPCA(2, rule, rate=5).update(rows)


def test_the_command_learns_resumes_and_applies(closefit, tmp_path):
    saved = tmp_path / "learner"
    assert closefit("learn", PENGUINS, "-k", 2, "--scale", "--save", saved, "--json").json()[
        "learned"
    ]
    closefit("learn", PENGUINS, "--resume", saved, "--save", saved)
    assert cf.load(saved).n == 2 * 342
    assert closefit("apply", saved, PENGUINS).out.startswith("species,island,sex,PC1,PC2")
    assert "differs" in closefit("learn", PENGUINS, "--resume", saved, "-k", 3, status=2).err


@pytest.mark.skipif(sys.platform != "linux", reason="sends a signal")
def test_a_pipe_is_saved_on_interrupt(tmp_path):
    arguments = [*COMMAND, "learn", "-", "-k", "1", "--save", tmp_path / "learner"]
    with subprocess.Popen(arguments, **INTERACTIVE) as child:
        child.stdin.write(b"a,b\n" + b"1.25,2.5\n3,1\n0,7\n" * 200_000)
        child.stdin.flush()
        time.sleep(0.2)
        child.send_signal(signal.SIGINT)
        assert child.wait() == 130
        assert b"were learned" in child.stdout.read()
    assert cf.load(tmp_path / "learner").n > 50_000


@pytest.mark.parametrize("options", [{"missing": "error"}, {"columns": [0, 1, 2, 3, 4, 5, 6, 8]}])
def test_an_option_that_leaves_the_rows_alone_changes_nothing(rng, options):
    rows = rng.normal(size=(1_200_000, 9)) * np.arange(9, 0, -1)  # more than is shuffled at a time
    missing, columns = options.get("missing", "drop"), options.get("columns", range(9))
    found = cf.NeuralPCA(2, missing=missing).fit(rows, columns=columns).model()
    plain = cf.NeuralPCA(2).fit(np.ascontiguousarray(rows[:, columns])).model()
    np.testing.assert_allclose(found.components, plain.components, atol=1e-12)


def in_order(rng, order, width):
    rows = rng.normal(size=(30_000, width)) * [9, 5, 3, *[1] * (width - 3)]
    rows[:3000, 5] = {"loud": 40 * rows[:3000, 5], "class": rows[:3000, 5] + 40}.get(order, 0)
    rows = rows[np.argsort(rows[:, 0])] if order == "sorted" else rows
    return rows @ np.linalg.qr(rng.normal(size=(width, width)))[0]


@pytest.mark.parametrize("order", ["mixed", "loud", "class", "sorted"])
@pytest.mark.parametrize(("width", "scale"), [(10, False), (30, False), (30, True), (90, False)])
def test_converged_is_said_of_all_rows(rng, order, width, scale):
    claims = []
    for _ in range(5):
        rows = in_order(rng, order, width)
        learned = cf.NeuralPCA(2, scale=scale, tolerance=0.06).update(rows).model()
        exact = cf.pca(rows, 2, scale=scale)
        claims.append(learned.converged)
        assert angle(learned.components, exact.components) < 2.5 * learned.angle_error
        if learned.converged:
            np.testing.assert_allclose(learned.variances, exact.variances, rtol=0.25)
    assert all(claims) or order != "mixed"


def test_spare_neurons_tell_the_last_component_from_the_next():
    for seed in range(3):
        rows, axes = planted(np.random.default_rng(seed), 2000, [5, 4, 3, 2.6, 2.3, *[1] * 15])
        assert angle(cf.NeuralPCA(3).update(rows).model().components, axes[:3]) < 0.25


def test_even_one_neuron_starts_from_the_exact_component_of_its_first_rows(rng):
    rows = rng.normal(size=(8, 5))
    learned = cf.NeuralPCA(1, "oja").update(rows).model()
    assert angle(learned.components, cf.pca(rows, 1).components) < 1e-6


def test_a_stream_of_low_rank_converges_with_exact_zeros(rng):
    for _ in range(3):
        model = cf.NeuralPCA(3).update(rng.normal(size=(500, 2)) @ rng.normal(size=(2, 9))).model()
        assert (model.rank, model.converged) == (2, True)


def test_right_directions_with_wrong_variances_have_not_converged(rng):
    rows = rng.normal(size=(5000, 6)) * [9, 5, 1, 1, 1, 1]
    rows[:2500] *= 3
    model = cf.NeuralPCA(2).update(rows).model()
    assert model.angle_error < 0.02
    assert not model.converged


def test_a_memory_of_a_few_rows_is_refused():
    with pytest.raises(cf.ClosefitError, match="at least 10"):
        cf.NeuralPCA(1, memory=9)
