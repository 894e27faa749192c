"""What 0.2.0 saved and pickled is put to work, against answers from NumPy and from the rows."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import closefit as cf
from closefit.saving.version_1 import EXTRAS, KINDS
from tests.helpers import PEARSON, ROOT, angle, by_svd

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle")

FIXTURES = ROOT / "tests" / "fixtures"
FILES = sorted(FIXTURES.glob("version_1/**/*.npz"))
# A file with a dash in its name was made from WAVES, and the others from ROWS.
ROWS = np.column_stack([PEARSON, PEARSON @ [1, 2] + 0.01 * np.cos(np.arange(10))])
PHASES = np.arange(120.0)[:, None] * [0.9, 1.7, 2.3, 3.7] + [0, 1, 2, 3]
WAVES = np.sin(PHASES) * [9, 4, 2, 0.01] @ (np.eye(4) - 0.5) + [10, 20, 30, 40]
STANDARD = (ROWS - ROWS.mean(axis=0)) / ROWS.std(axis=0, ddof=1)


def unpickled(name):
    return pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())


def saved(name):
    return cf.load(FIXTURES / "version_1" / f"{name}.npz")


@pytest.fixture(params=["saved", "pickled"])
def old(request):
    return saved if request.param == "saved" else unpickled("results").get


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_opens_whole_and_saves_as_it_was(path, tmp_path):
    cf.load(path).save(tmp_path / "again")
    with np.load(path) as before, np.load(tmp_path / "again") as after:
        assert json.loads(after["header"].tobytes()) == json.loads(before["header"].tobytes())
        for member in set(before) - {"header"}:
            assert_array_equal(after[member], before[member], strict=True)


def test_the_files_hold_every_kind_and_every_optional_field():
    headers = [np.load(path)["header"].tobytes().decode() for path in FILES]
    names = {*KINDS, *" ".join(name for extras in EXTRAS.values() for name in extras).split()}
    lacking = {name for name in names if not any(f'"{name}"' in header for header in headers)}
    assert lacking == set()


def test_components_transform_fill_and_judge(old):
    model, (variances, axes) = old("PCA"), by_svd(STANDARD)
    scores = model.transform(ROWS)
    assert_allclose(np.abs(scores), np.abs(STANDARD @ axes[:2].T), atol=1e-12)
    assert_allclose(model.reconstruct(scores), ROWS, atol=0.02)
    assert_allclose(model.impute([np.nan, *ROWS[3, 1:]]), ROWS[3], atol=0.05)
    assert_allclose(model.diagnose(ROWS).t2, scores**2 @ (1 / variances[:2]))


def test_what_was_read_off_components(old):
    model, found = old("PCA"), old("Diagnosis")
    assert_allclose(found.t2, model.diagnose(ROWS).t2)
    assert_allclose(found.q, model.diagnose(ROWS).q)
    assert found.blamed(0).keys() == model.diagnose(ROWS).blamed(0).keys()
    assert_allclose(old("Rotation").loadings, old("Rotation").matrix @ model.loadings)
    lower, upper = old("Bootstrap").variances
    assert ((lower < model.variances) & (model.variances < upper)).all()


def test_robust_and_imputed_components():
    robust, imputed = saved("PCA-robust"), saved("PCA-imputed")
    assert_allclose(robust.transform(WAVES[robust.inliers]).var(axis=0, ddof=1), robust.variances)
    assert_allclose(imputed.impute(WAVES * [1, np.nan, 1, 1]), WAVES, atol=0.1)


def test_flats_measure_points(old):
    heights = (ROWS - ROWS.mean(axis=0)) @ by_svd(ROWS)[1][2]
    assert_allclose(old("Flat").distance(ROWS), np.abs(heights), atol=1e-13)
    assert_allclose(old("Flat").distance(old("Flat").project(ROWS)), 0, atol=1e-13)
    assert np.ptp(old("Zone").flat.deviation(ROWS)) == pytest.approx(old("Zone").width)
    assert old("Planes").valid.tolist() == [True, True, False]
    assert angle(old("Planes").normals[1], by_svd(ROWS[4:8])[1][2]) < 1e-10


def test_regressions_predict(old):
    design = np.column_stack([np.ones(10), ROWS[:, :2]])
    fitted = design @ np.linalg.lstsq(design, ROWS[:, 2])[0]
    assert_allclose(old("Regression").predict(ROWS[:, :2]), fitted)
    assert_allclose(old("Regression").interval(ROWS[:, :2]).mean(axis=1), fitted)
    several = saved("Regression-several")
    expected = WAVES[:, :2] @ several.coefficients + several.intercept
    assert_allclose(several.predict(WAVES[:, :2]), expected)
    assert_allclose(saved("Regression-tls").predict(WAVES[:, :3]), WAVES[:, 3], atol=0.03)


def test_lines_predict_and_invert(old):
    line, x = old("StraightLine"), PEARSON[:, 0]
    assert_allclose(line.predict(x), (5.0775587556 - 0.4789242860 * x) / 0.8778562116)
    assert_allclose(line.invert(line.predict(x)), x, atol=1e-12)
    assert_allclose(saved("StraightLine-york").predict(WAVES[:2, 0]), WAVES[:2, 1])


def test_relations_hold(old):
    values = dict(zip(old("Relations").columns, ROWS.T, strict=True))
    for relation in old("Relation"), *old("Relations"):
        right = sum(c * values[name] for name, c in relation.coefficients.items())
        assert_allclose(right + relation.intercept, values[relation.target], atol=0.02)


def test_a_scatter_adds_up(old):
    total = old("Scatter") + cf.Scatter.of(2 * ROWS)
    assert_allclose(cf.pca(total).variances, by_svd(np.vstack([ROWS, 2 * ROWS]))[0], rtol=1e-10)


def test_a_learner_resumes_its_epochs(old):
    rows = np.tile(ROWS, (5, 1))
    resumed, unbroken = old("NeuralPCA").fit(rows), cf.NeuralPCA(1, "apex").fit(rows).fit(rows)
    assert_allclose(resumed.curve, unbroken.curve, atol=1e-7)
    assert angle(resumed.model().components, by_svd(ROWS)[1][0]) < 1e-10


@pytest.mark.parametrize(
    ("name", "seen", "settings"),
    [("new", 0, {"memory": 500, "scale": True}), ("waiting", 5, {}), ("streaming", 70, {})],
)
def test_a_learner_resumes_its_stream(name, seen, settings):
    resumed = saved(f"NeuralPCA-{name}").update(WAVES[seen:]).model()
    unbroken = cf.NeuralPCA(2, **settings).update(WAVES).model()
    assert resumed.n == 120
    assert_allclose(resumed.loadings, unbroken.loadings, atol=1e-9)


@pytest.mark.parametrize(("name", "seen"), [("new", 0), ("fitted", 70), ("read", 70)])
def test_an_estimator_takes_more_batches(name, seen):
    estimator = unpickled("estimators")[name].partial_fit(WAVES[seen:])
    assert_allclose(estimator.explained_variance_, by_svd(WAVES)[0][:2], rtol=1e-11)


def test_an_estimator_keeps_the_digits_of_its_pending_batches():
    rows = np.random.default_rng(0).normal(size=(900, 5)) * [5, 4, 3, 2, 1e-4]
    found = unpickled("partial_fit").partial_fit(rows[600:]).explained_variance_
    assert_allclose(found, by_svd(rows)[0], rtol=1e-10)


def test_an_estimator_transforms():
    estimators, wide = unpickled("estimators"), np.sin(np.arange(780.0).reshape(6, 130) ** 2)
    assert_allclose(np.cov(estimators["fitted"].transform(WAVES[:70]).T), np.eye(2), atol=1e-12)
    assert_allclose(estimators["wide"].transform(wide).var(axis=0, ddof=1), by_svd(wide)[0][:2])
    assert np.isfinite(estimators["fitted"].model_.transform([1, np.nan, 3, 4])).all()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.pickle")), ids=lambda path: path.stem)
def test_a_pickle_opens_before_closefit_is_imported(path):
    script = "import pickle, sys; pickle.load(sys.stdin.buffer)"
    ran = subprocess.run([sys.executable, "-c", script], input=path.read_bytes(), check=False)
    assert ran.returncode == 0
