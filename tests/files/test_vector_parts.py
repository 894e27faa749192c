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
