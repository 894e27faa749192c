import json
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.hard_cases import CASES, exact

ROOT = Path(__file__).parents[1]
PENGUINS = ROOT / "examples" / "penguins.csv"
PEARSON = np.loadtxt(ROOT / "examples" / "pearson.csv", delimiter=",", skiprows=1)
COMMAND = [sys.executable, "-m", "closefit"]
INTERACTIVE = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | {
    # A job in the background inherits a Ctrl-C that is ignored.
    "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
}


def reference(name):
    """A reference data set's path and its independent answers."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("the reference data in ../shared/data is absent")
    return path, json.loads(path.with_suffix(".expected.json").read_text("utf-8"))


def planted(rng, rows, spreads, mean=0.0):
    """Rows whose sample deviations along random axes are `spreads`, and those axes."""
    width = len(spreads)
    scores = rng.standard_normal((rows, width))
    scores = np.linalg.qr(scores - scores.mean(axis=0))[0] * np.sqrt(rows - 1)
    axes = np.linalg.qr(rng.standard_normal((width, width)))[0]
    return scores * spreads @ axes + mean, axes


def by_svd(rows, ddof=1):
    """Variances and components from NumPy's SVD of the centred rows."""
    rows = np.asarray(rows, float)
    _, singular, vectors = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    return singular**2 / (len(rows) - ddof), vectors


def digits(found, truth):
    """The correct digits of the worst non-zero value. True zeros must be exact."""
    found, truth = np.asarray(found), np.asarray(truth)
    assert not found[truth == 0].any()
    return -np.log10(np.abs(found[truth != 0] / truth[truth != 0] - 1).max(initial=1e-17))


def angle(found, truth):
    """The largest angle, in radians, between the spans of two sets of orthonormal rows."""
    found, truth = np.atleast_2d(found), np.atleast_2d(truth)
    return np.arcsin(min(np.linalg.norm(found - found @ truth.T @ truth, 2), 1))


def assert_same_up_to_sign(found, truth, atol=1e-10):
    found, truth = np.atleast_2d(found), np.atleast_2d(truth)
    signs = np.sign(np.sum(found * truth, axis=1))[:, None]
    np.testing.assert_allclose(found * signs, truth, atol=atol, rtol=0)


def assert_orthonormal(vectors, atol=1e-12):
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(len(vectors)), atol=atol)


def assert_same_model(a, b, tolerance=1e-11):
    assert a.n == b.n
    np.testing.assert_allclose(a.mean, b.mean, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(a.variances, b.variances, rtol=tolerance)
    live = a.variances > 0
    np.testing.assert_allclose(a.components[live], b.components[live], atol=1000 * tolerance)


@cache
def case(name, seed=0):
    rows = CASES[name](seed)
    squares, vectors = exact(rows)
    return rows, squares / len(rows), vectors


def one_pass_digits(name, rows, truth):
    svd = digits(np.where(truth > 0, by_svd(rows, ddof=0)[0], 0), truth)
    return 7 if name == "outlier_first" else min(11, svd - 2)


def assert_rate(hits, stated):
    """Simulated outcomes keep a stated rate, to within three standard errors and a point."""
    hits = np.asarray(hits, float)
    slack = 3 * np.sqrt(stated * (1 - stated) / len(hits)) + 0.01
    assert np.abs(hits.mean(axis=0) - stated).max() < slack, hits.mean(axis=0)
