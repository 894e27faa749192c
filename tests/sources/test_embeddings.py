"""A column with a vector in each cell gives what its entries would as columns."""

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import closefit as cf
from tests.helpers import assert_same_model, planted

ROWS = planted(np.random.default_rng(0), 300, [5, 3, 2, 1], mean=1)[0].astype(np.float32)
CELLS = [None if i == 150 else row for i, row in enumerate(ROWS)]
EXPECTED = cf.pca(np.delete(ROWS, 150, axis=0))
TEXTS = [f"text {i}" for i in range(300)]


def arrow(kind):
    return pa.table({"text": TEXTS, "e": pa.array(CELLS, kind)})


FRAMES = {
    "arrow lists": lambda: arrow(pa.list_(pa.float32())),
    "arrow fixed": lambda: arrow(pa.list_(pa.float32(), 4)),
    "polars lists": lambda: pl.from_arrow(arrow(pa.list_(pa.float32()))),
    "polars arrays": lambda: pl.from_arrow(arrow(pa.list_(pa.float32(), 4))),
    "pandas arrays": lambda: pd.DataFrame({"text": TEXTS, "e": CELLS}),
    "pandas lists": lambda: pl.from_arrow(arrow(pa.list_(pa.float64()))).to_pandas(
        use_pyarrow_extension_array=True
    ),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_of_vectors(kind):
    frame = FRAMES[kind]()
    model = cf.pca(frame)
    assert (model.columns, model.dropped) == (("e[0]", "e[1]", "e[2]", "e[3]"), 1)
    assert_same_model(model, EXPECTED)
    scores = model.transform(frame)
    assert type(scores) is type(frame)
    np.testing.assert_allclose(
        cf.read(scores).to_numpy()[:150], EXPECTED.transform(ROWS[:150]), atol=1e-5
    )
    assert cf.read(scores).columns == model.columns
    for back in model.reconstruct(scores), model.denoised(frame):
        assert back.shape == (300, 1)
        np.testing.assert_allclose(cf.read(back).to_numpy()[:150], ROWS[:150], atol=1e-5)


def test_vectors_mix_with_other_columns():
    frame = pd.DataFrame({"id": range(300), "e": list(ROWS), "f": ROWS[:, :2].tolist()})
    assert_same_model(cf.pca(frame, columns="e"), cf.pca(ROWS))
    assert_same_model(cf.pca(frame, exclude=["id", "f"]), cf.pca(ROWS))
    mixed = cf.pca(frame, columns=["f[1]", "id", "e[3]"])
    assert_same_model(mixed, cf.pca(np.column_stack([ROWS[:, 1], range(300), ROWS[:, 3]])))


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 4)], ids=str)
def test_a_file_of_vectors_is_reduced_with_its_labels(closefit, tmp_path, kind):
    path, out = tmp_path / "e.parquet", tmp_path / "reduced.parquet"
    table = arrow(kind).append_column("id", [range(300)])
    pq.write_table(table.filter(table["e"].is_valid()), path, row_group_size=70)
    closefit("pca", path, "--columns", "e", "-k", 2, "--scores", out)
    reduced = pl.read_parquet(out)
    assert reduced.columns == ["text", "id", "e"]
    assert reduced.schema["e"] == pl.Array(pl.Float32, 2)
    expected = EXPECTED.transform(ROWS[reduced["id"]])[:, :2]
    np.testing.assert_allclose(reduced["e"].to_numpy(), expected, atol=1e-9)

    closefit("pca", path, "--exclude", "e[1]", "--scores", out)
    np.testing.assert_array_equal(pl.read_parquet(out)["e[1]"], ROWS[reduced["id"], 1])
    assert cf.read(path, labels="e").columns == ("id",)


def test_other_lists_are_labels():
    frame = pl.DataFrame({"x": [1.0, 2], "ragged": [[1.0], [2.0, 3]], "codes": [[1, 2], [3, 4]]})
    assert cf.pca(frame).columns == ("x",)


def test_a_late_vector_of_another_length_is_refused():
    frame = pl.DataFrame({"e": [*ROWS.tolist(), [1.0, 2.0]]})
    with pytest.raises(cf.ClosefitError, match='not every cell of "e" holds 4 numbers'):
        cf.pca(frame)


def test_a_quarter_of_the_dimensions_take_a_quarter_of_the_room(rng, tmp_path):
    pl.DataFrame({"e": rng.normal(size=(3000, 128)).astype("f4")}).write_parquet(
        path := tmp_path / "in.parquet"
    )
    cf.pca(path, 32).apply(path, out := tmp_path / "out.parquet", whiten=True)
    assert 0.2 < out.stat().st_size / path.stat().st_size < 0.3
    np.testing.assert_allclose(pl.read_parquet(out)["e"].to_numpy().std(axis=0), 1, rtol=1e-3)


def test_vectors_stay_vectors_under_dask(tmp_path):
    pq.write_table(pa.table({"e": list(ROWS)}), tmp_path / "e.parquet")
    frame = dask.dataframe.read_parquet(tmp_path / "e.parquet").repartition(npartitions=3)
    model = cf.pca(frame, 2)
    scores = np.stack(model.transform(frame).compute()["e"])
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, model.transform(ROWS), atol=1e-5)
