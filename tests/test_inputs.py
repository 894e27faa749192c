"""Every kind of input gives every method's answer for an array, or is refused with the reason."""

import array_api_strict as strict
import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import closefit as cf
from closefit.cli import run
from tests.helpers import planted

ROWS = planted(np.random.default_rng(0), 240, [5, 2, 0.01], mean=9)[0]
ROWS[7, 1] = np.nan
FRAME = pd.DataFrame(ROWS, columns=["x1", "x2", "x3"])
Y, GROUPS = np.nan_to_num(ROWS[:, 0]) + np.cos(np.arange(240)), np.arange(240) % 3
MODEL, PLANE, REGRESSION = cf.pca(ROWS, 2), cf.fit_plane(ROWS), cf.pcr(ROWS, Y, 2)

KINDS = {
    "list": lambda _: ROWS.tolist(),
    "pandas": lambda _: FRAME,
    "polars": lambda _: pl.from_pandas(FRAME),
    "arrow": lambda _: pa.table(FRAME),
    "csv": lambda folder: FRAME.to_csv(folder / "t.csv", index=False) or folder / "t.csv",
    "parquet": lambda folder: (
        FRAME.to_parquet(folder / "t.parquet") or cf.read(folder / "t.parquet")
    ),
    "stream": lambda _: iter(np.split(ROWS, 4)),
    "scatter": lambda _: cf.Scatter.of(ROWS),
    "sparse": lambda _: sparse.csc_array(ROWS),
    "dask array": lambda _: dask.array.from_array(ROWS, 100),
    "dask frame": lambda _: dask.dataframe.from_pandas(FRAME, npartitions=3),
    "device": lambda _: strict.asarray(ROWS, device=strict.Device("device1")),
}
WITHOUT_ROWS = {
    "pca": lambda d: cf.pca(d, "auto", scale=True).variances,
    "scatter": lambda d: cf.Scatter.of(d).gram,
    "line": lambda d: cf.fit_line(d, exclude="x2").columns == ("x1", "x3"),
    "relations": lambda d: cf.relations(d)[0].residual_sd,
    "least squares": lambda d: cf.pcr(d, "x3", None).coefficients,
    "tls": lambda d: cf.tls(d, "x3").std_errors,
}
WITH_ROWS = {
    "weights": lambda d: cf.pca(d, weights=GROUPS).variances,
    "imputing": lambda d: cf.pca(d, missing="impute").variances,
    "robust pca": lambda d: cf.pca(d, 2, robust=True).variances,
    "robust plane": lambda d: cf.fit_plane(d, robust=True).normal,
    "pcr": lambda d: cf.pcr(d, Y).cv_rmse,
    "zone": lambda d: cf.minimum_zone(d, 2).width,
    "planes": lambda d: cf.fit_planes(d, groups=GROUPS).normals,
    "local planes": lambda d: cf.local_planes(d).normals,
    "learner": lambda d: cf.NeuralPCA(2).update(d).model().variances,
    "transform": MODEL.transform,
    "impute": MODEL.impute,
    "cos2": MODEL.row_cos2,
    "diagnose": lambda d: MODEL.diagnose(d).q,
    "supplementary": lambda d: MODEL.supplementary(d, "x3")["x3"],
    "centres": lambda d: MODEL.group_centres(d, GROUPS)[1],
    "bootstrap": lambda d: MODEL.bootstrap(d, 4).variances,
    "distance": PLANE.distance,
    "peak to valley": PLANE.peak_to_valley,
    "interval": REGRESSION.interval,
    "chart": lambda d: len(MODEL.plot.scores(d).layer[0].data),
}


def as_numpy(result):
    if hasattr(result, "compute"):
        result = result.compute()
    if hasattr(result, "to_device"):
        result = result.to_device(
            strict.Device("CPU_DEVICE")
            if not isinstance(result, np.ndarray | np.generic)
            else "cpu"
        )
    return np.asarray(result, float)


@pytest.mark.parametrize("kind", KINDS)
def test_every_method(kind, tmp_path):
    for name, method in (WITHOUT_ROWS | WITH_ROWS).items():
        data = KINDS[kind](tmp_path)
        if kind == "scatter" and name in WITH_ROWS:
            with pytest.raises(cf.ClosefitError, match="holds no rows"):
                method(data)
        else:
            np.testing.assert_allclose(
                as_numpy(method(data)), method(ROWS), rtol=1e-8, atol=1e-12, err_msg=name
            )


def test_a_column_of_weights_is_set_aside_before_columns_are_matched_by_position(tmp_path):
    weights = np.arange(240) % 3 / 2
    points = np.nan_to_num(ROWS)
    path, page = tmp_path / "bare.txt", tmp_path / "r.html"
    np.savetxt(path, np.column_stack([points, weights]))
    frame = pd.DataFrame(points, columns=["a", "b", "c"]).assign(w=weights, id=np.arange(240))
    expected = pytest.approx(PLANE.peak_to_valley(points, weights))
    assert PLANE.peak_to_valley(path, "x4") == expected
    assert PLANE.peak_to_valley(frame, "w") == expected
    with pytest.raises(cf.ClosefitError, match="2 numeric columns, not 3"):
        PLANE.peak_to_valley(frame[["a", "b", "w"]], "w")

    options = ["--columns", "x1:x3", "--weights", "x4", "--report", str(page)]
    assert run(["fit", "plane", str(path), *options]) == 0
    assert "The rows are weighted by" in page.read_text("utf-8")
