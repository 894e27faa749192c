"""Columns of vectors where a part or a batch has none, or has the wrong ones."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import closefit as cf


@pytest.fixture
def frame(rng):
    return pl.DataFrame({"e": rng.normal(size=(60, 6)).astype("float32")})


def test_longer_vectors_are_refused(frame):
    with pytest.raises(cf.ClosefitError, match='"e" are longer than the 6'):
        cf.pca(frame, 2).transform(pl.DataFrame({"e": np.ones((3, 12))}))


def test_a_batch_of_nulls_gets_gaps(frame):
    assert np.isnan(cf.pca(frame, 2).transform(frame.clear(1))["e"].to_numpy()).all()


@pytest.mark.parametrize("kind", [pl.List(pl.Float32), pl.Array(pl.Float32, 6)])
def test_an_empty_part_changes_nothing(frame, tmp_path, kind):
    frame = frame.cast({"e": kind})
    frame.clear().write_parquet(tmp_path / "0.parquet")
    frame.write_parquet(tmp_path / "1.parquet")
    assert_allclose(cf.pca(tmp_path).variances, cf.pca(frame).variances)


def test_a_cluster_passes_over_an_empty_part(frame, tmp_path):
    from distributed import Client

    for i, part in enumerate([frame[:30], frame.clear(), frame[30:]]):
        part.write_parquet(tmp_path / f"{i}.parquet")
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        table = cf.read(sorted(tmp_path.iterdir()), client=client)
        assert_allclose(cf.pca(table).variances, cf.pca(frame).variances)


def test_a_dataset_filtered_to_nothing_is_refused(frame, tmp_path):
    from pyarrow import dataset

    frame.with_row_index().write_parquet(tmp_path / "0.parquet")
    with pytest.raises(cf.ClosefitError, match="row"):
        cf.pca(dataset.dataset(tmp_path).filter(dataset.field("index") > 99))
