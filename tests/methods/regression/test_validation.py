"""Folds that leak nothing, intervals that cover, and a model that knows its domain."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import closefit as cf
from tests.helpers import PENGUINS, reference

BANDS = np.exp(-0.5 * ((np.linspace(0, 1, 80) - np.c_[[0.15, 0.5, 0.85]]) / 0.06) ** 2)
both = pytest.mark.parametrize("fit", [cf.pcr, cf.pls])


def scans(rng, samples, repeats=1, packing=0.02):
    """Each sample has one reference value, with an SD of 0.3, and one packing."""
    amounts = rng.uniform(1, 10, (samples, 3))
    X = np.repeat(amounts @ BANDS + rng.normal(0, packing, (samples, 80)), repeats, axis=0)
    y = np.repeat(amounts[:, 0] + rng.normal(0, 0.3, samples), repeats)
    return X + rng.normal(0, 0.001, X.shape), y


def fading(rng, count):
    """So slowly that k nears n."""
    X = rng.normal(size=(count, 150)) / np.arange(1, 151)
    return X, X @ np.cos(np.arange(150.0) ** 2) + rng.normal(0, 0.01, count)


def heavy(rng, count):
    X, y = scans(rng, count)
    return X, y + rng.standard_t(4, count)


def drifting(rng, count):
    X, y = scans(rng, count)
    return X, y + np.convolve(rng.normal(size=count + 19), np.ones(20), "valid") / 3


KINDS = {
    "few": (lambda rng: scans(rng, 15), scans),
    "triplicates": (lambda rng: scans(rng, 30, 3), scans),
    "many scans": (lambda rng: scans(rng, 25, 14), scans),
    "k near n": (lambda rng: fading(rng, 40), fading),
    "heavy tails": (lambda rng: heavy(rng, 60), heavy),
    "drifting errors": (lambda rng: drifting(rng, 300), drifting),
}


@both
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_and_ordinary_samples_pass(rng, fit, kind):
    calibration, new = KINDS[kind]
    found = [fit(*calibration(rng)).evaluate(*new(rng, 400)) for _ in range(25)]
    assert 0.91 < np.mean([test.coverage for test in found]) < 0.98
    assert np.mean([test.outside / test.n for test in found]) < 0.03


@both
def test_intervals_cover_with_k_given_and_grow_with_leverage(rng, fit):
    models = [fit(*fading(rng, 30), 26) for _ in range(25)]
    X, y = fading(rng, 400)
    assert 0.91 < np.mean([model.evaluate(X, y).coverage for model in models]) < 0.98
    near, far = np.diff(models[0].interval(np.array([0 * X[0], 5 * X[0]]))).ravel()
    assert far > 2 * near
    assert "Cross-validated by leaving one out" in repr(models[0])


@both
@pytest.mark.parametrize("shown_by", ["groups", "label", "index", "response", "rounded response"])
def test_replicates_stay_together_in_any_order(rng, fit, shown_by):
    X, y = scans(rng, 40, 3)
    ids, order = np.repeat([f"s{i}" for i in range(40)], 3), rng.permutation(120)
    y = y.round(1) if shown_by == "rounded response" else y
    y = y + rng.normal(0, 0.01, 120) * ("response" not in shown_by)
    table = pd.DataFrame(X, columns=range(1100, 1180)).assign(
        site=np.resize(list("ab"), 120), fat=y
    )
    table = {"label": table.assign(name=ids), "index": table.set_index(ids)}.get(shown_by, table)
    groups = ids[order] if shown_by == "groups" else None
    model = fit(table.iloc[order], "fat", groups=groups)
    assert 0.25 < model.cv_rmse[model.k] < 0.45
    assert model.folds == len(set(y if "response" in shown_by else ids))
    assert "keeping together" in repr(model)


@pytest.mark.parametrize("shown_by", ["suffix", "spectra", "four labels", "label with a slip"])
def test_fainter_signs_of_replicates(rng, shown_by):
    samples = 4 if shown_by == "four labels" else 40
    X, y = scans(rng, samples, 3, packing=0.002 if shown_by == "spectra" else 0.02)
    table = pd.DataFrame(X).assign(y=y + rng.normal(0, 0.03, len(y)))
    names = [f"S{i // 3}" + f"_{i % 3}" * (shown_by == "suffix") for i in range(len(y))]
    table.loc[7, "y"] *= 10 if "slip" in shown_by else 1
    assert (
        cf.pls(table if shown_by == "spectra" else table.assign(name=names), "y").folds == samples
    )


@pytest.mark.parametrize("shown_by", ["groups", "response"])
def test_replicates_stay_together_in_tall_data(rng, shown_by):
    X, y = scans(rng, 70, 100)
    order = rng.permutation(7000)
    model = cf.pls(X[order], y[order], groups=order // 100 if shown_by == "groups" else None)
    assert 0.25 < model.cv_rmse[model.k] < 0.45
    assert 0.9 < model.evaluate(*scans(rng, 2000)).coverage < 0.99


@pytest.mark.parametrize("kind", ["rounded", "classes", "one-hot", "blanks", "sorted", "standards"])
def test_what_is_no_replicate_and_no_time(rng, kind):
    X, y = scans(rng, 190, packing=0.5)
    table, classes = pd.DataFrame(X).assign(y=y.round(1)), (X[:, 12] * 0.7).astype(int).clip(1, 6)
    if kind == "one-hot":
        table, y = table.assign(y=[f"c{c}" for c in classes]), np.eye(7)[classes]
    elif kind in ("sorted", "standards"):
        order = np.argsort(y + rng.normal(0, 0.1, 190) * (kind == "standards"))
        table, y = X[order], y[order]
    else:
        table, y = X, {"rounded": y.round(1), "classes": classes, "blanks": y * (y > 5)}[kind]
    assert cf.pls(table, y, 3).validation.scheme == "leaving one out"


@both
@pytest.mark.parametrize("count", [150, 1000, 8000])
def test_intervals_between_unrelated_drifts_rest_on_contiguous_blocks(rng, fit, count):
    walks = rng.normal(size=(count, 11)).cumsum(axis=0)
    X, y = walks[:, 1:], walks[:, 0]
    model = fit(X, y, scale=True)
    by_blocks = fit(X, y, model.k, scale=True, folds=np.arange(count) * 5 // count)
    assert_allclose(model.validation.block_rmse, by_blocks.cv_rmse[-1], rtol=0.03)
    assert model.validation.block_rmse > 1.2 * model.cv_rmse[model.k]
    assert "intervals rest on the error in contiguous blocks" in " ".join(repr(model).split())

    leaky = fit(X, y, model.k, scale=True, folds=np.arange(count) % 10)
    assert leaky.validation.block_rmse is None  # for the user's own folds are taken at their word
    assert np.diff(model.interval(X)).mean() > 1.1 * np.diff(leaky.interval(X)).mean()
    assert "serially correlated" in repr(leaky)


def test_a_stream_of_drifts_has_the_blocks_of_its_table(rng):
    walks = rng.normal(size=(12_000, 6)).cumsum(axis=0)
    table, stream = (cf.pls(rows, "x1", 3) for rows in (walks, iter(np.split(walks, 40))))
    assert_allclose(stream.validation.block_rmse, table.validation.block_rmse, rtol=1e-6)
    assert_allclose(stream.interval(walks[:9, 1:]), table.interval(walks[:9, 1:]), rtol=0.01)


@both
def test_rows_sorted_by_species_are_fitted_as_if_shuffled(fit):
    penguins = pd.read_csv(PENGUINS)
    orders = penguins, penguins.sample(frac=1, random_state=0)
    given, shuffled = (fit(rows, "bill_length_mm") for rows in orders)
    assert given.k == shuffled.k > 0
    assert_allclose(given.coefficients, shuffled.coefficients)


@both
def test_folds_are_not_refused_for_groups_that_nobody_gave(rng, fit):
    X, y = scans(rng, 7, 3)
    assert "keeping together" in fit(X, y, folds=7).validation.scheme
    assert fit(X, y, folds=21).validation.scheme == "leaving one out"
    assert fit(X, y, folds=10).validation.scheme == "10 folds"


def test_a_time_column_gives_blocks(rng):
    X, y = scans(rng, 60)
    table = pd.DataFrame(X).assign(y=y, when=pd.date_range("2024-01-01", periods=60))
    model = cf.pcr(table, "y", folds=4)
    assert_allclose(model.cv_rmse, cf.pcr(X, y, folds=np.arange(60) // 15).cv_rmse)
    assert model.validation.serial_correlation == 0
    assert cf.pcr(table.sample(frac=1, random_state=0), "y").folds == 60


@pytest.mark.parametrize("count", [20, 100])
def test_clean_calibrations_seldom_have_a_row_named(rng, count):
    X = rng.normal(size=(100, count, 3))
    found = [cf.pcr(x, x[:, 0] + rng.normal(size=count), 3).validation for x in X]
    for named in "bad_fits", "high_leverage", "serial_correlation":
        assert np.mean([bool(getattr(each, named)) for each in found]) < 0.11


@both
@pytest.mark.parametrize("count", [60, 7000])
def test_odd_samples_are_flagged(rng, fit, count):
    X, y = scans(rng, count)
    X[-1], y[-1] = X[-1] + 30 * BANDS[0], y[-1] + 30
    model, new = fit(X, y, 3), scans(rng, 5)[0]
    assert model.validation.high_leverage[0].row == count - 1
    new[1], new[2], new[3, 30:33], new[4, 0] = 0.8, 40 * BANDS[0], new[3, 30:33] + 0.3, np.nan
    found = model.diagnose(new)
    assert found.outliers.tolist() == [False, True, True, True, False]
    assert found.unjudged.tolist() == [False] * 4 + [True]
    assert set(found.blamed(3)) == {"x31", "x32", "x33"}


def test_models_without_rows_know_their_domain_too(rng):
    rows = rng.normal(size=(2040, 5)) * [9, 5, 1, 1, 1]
    for model in (
        cf.pcr(cf.Scatter.of(rows[:40]), "x5", 2),
        cf.tls(rows[:40, :4], rows[:40, :4].sum(axis=1)),
    ):
        assert model.diagnose(rows[40:, :4]).outliers.mean() < 0.04
        assert model.diagnose([[0, 0, 9, 0]]).outliers.all()


def test_evaluate(rng):
    model, (X, y) = cf.pls(*scans(rng, 50)), scans(rng, 30)
    y[3] = np.nan
    test, kept = model.evaluate(X, y, 0.5), np.arange(30) != 3
    predicted, (lower, upper) = model.predict(X), model.interval(X, 0.5).T
    errors = (predicted - y)[kept]
    assert_allclose(test.residuals, y - predicted)
    assert_allclose(
        [test.rmse, test.bias, test.sep, test.slope, test.coverage, test.n, test.dropped],
        [
            *(np.sqrt(np.mean(errors**2)), errors.mean(), errors.std(ddof=1)),
            *(
                np.polyfit(y[kept], predicted[kept], 1)[0],
                np.sum((lower < y) & (y < upper)) / 29,
                29,
                1,
            ),
        ],
    )


def test_a_report_takes_a_test_set(rng, tmp_path):
    X, y = scans(rng, 60)
    table = pd.DataFrame(X[:, ::10]).assign(fat=y)
    model, test = cf.pls(table[:40], "fat"), table[40:]
    (chart,) = model.plot.tested(test)
    model.report(tmp_path / "r.html", also=[model.evaluate(test), chart])
    model.report(tmp_path / "plain.html", also=[model.evaluate(test)])
    page, plain = ((tmp_path / name).read_text("utf-8") for name in ("r.html", "plain.html"))
    assert "In a test set of 20 rows" in page
    assert page.count("<figure") == plain.count("<figure") + 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds=1 is impossible"),
        ({"folds": 11, "groups": np.arange(30) // 3}, "with 10 groups"),
        ({"folds": [0, 1]}, "2 labels for 30 rows"),
        ({"folds": [None] + [0, 1] * 14 + [1]}, r"row 0 \(counting from 0\) has no fold"),
        ({"folds": np.arange(30) % 2, "groups": np.arange(30) // 3}, "row 1 .* another fold"),
        ({"groups": np.arange(30) % 2}, "cannot cross-validate on 2 groups"),
        ({"groups": "batch"}, 'no column "batch"'),
    ],
)
def test_impossible_schemes_are_refused(rng, options, message):
    with pytest.raises(cf.ClosefitError, match=message):
        cf.pls(*scans(rng, 30), **options)


@pytest.mark.usefixtures("one_thread")
def test_a_stream_is_validated_in_flat_memory(rng):
    def peak(blocks):
        rows = (rng.normal(size=(20_000, 20)).cumsum(axis=1) for _ in range(blocks))
        tracemalloc.start()
        model = cf.pls(rows, "x20")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_allclose(model.cv_rmse[-1], 1, rtol=0.02)
        return most

    assert peak(60) < 1.3 * peak(20)


@both
@pytest.mark.parametrize(("name", "y"), [("tecator", "fat"), ("mayonnaise", "design1")])
def test_real_spectra(fit, name, y):
    table = pd.read_csv(reference(f"calibration/{name}.csv")[0])
    model = fit(table[table["set"] == "train"], y, preprocess="snv")
    test = model.evaluate(table[table["set"] == "test"])
    assert "keeping together" in model.validation.scheme
    assert 0.7 < test.rmse / model.cv_rmse[model.k] < 1.3
    assert (test.coverage > 0.88, test.outside <= 2) == (True, True)


@pytest.mark.parametrize("k", ["auto", None])
def test_intervals_cover_new_rows_of_unequal_errors(rng, k):
    X, sigma = rng.normal(size=(3400, 5)), np.exp(rng.uniform(-2, 1, 3400))
    y = rng.normal(X.sum(axis=1), sigma)
    model = cf.pcr(X[:400], y[:400], k, sigma=sigma[:400])
    assert 0.92 < model.evaluate(X[400:], y[400:]).coverage < 0.98
