"""No output harms a file, valid files work, and damaged ones get one message."""

import gzip
import io
import multiprocessing
import os
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

import closefit as cf
from closefit.runtime.memory import cgroup_limits
from tests.helpers import COMMAND

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "b", "c"])
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork or a terminal")


@pytest.fixture
def table(tmp_path):
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    cf.pca(path).save(tmp_path / "model")
    return path


def test_no_output_lands_on_an_input(table):
    before, model = table.read_bytes(), cf.pca(table)
    (link := table.with_name("link.html")).symlink_to(table)
    for write in model.save, model.report, lambda path: model.apply(table, path):
        for path in table, table.with_name("link.csv"):
            path.exists() or path.symlink_to(link)
            with pytest.raises(cf.ClosefitError, match="also an input"):
                write(path)
    for command in (
        ["apply", table.with_name("model")],
        ["check", table.with_name("model")],
        ["pca"],
    ):
        with table.open("a") as same:
            assert (
                subprocess.run([*COMMAND, *command, table], stdout=same, check=False).returncode
                == 2
            )
    assert table.read_bytes() == before


@pytest.mark.parametrize("repeats", [1, 2000])
def test_a_file_that_changed_is_refused(table, repeats):
    pd.concat([TABLE] * repeats).to_csv(table, index=False)
    opened = cf.read(table)
    pd.concat([TABLE] * 2 * repeats)[["b", "a", "c"]].to_csv(table, index=False)
    with pytest.raises(cf.ClosefitError, match="has changed since it was opened"):
        cf.pca(opened)


@linux_only
def test_a_terminal_gets_no_escape_sequence(table):
    TABLE.assign(name="x\x1b]0;title\x07")[:5].to_csv(table, index=False)
    screen, terminal = os.openpty()
    subprocess.run(
        [*COMMAND, "apply", table.with_name("model"), table], stdout=terminal, check=True
    )
    assert b"x\\x1b]0;title\\x07" in os.read(screen, 4096)


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_does_not_hang(table):
    TABLE.to_parquet(path := table.with_suffix(".parquet"))
    model = cf.pca(path)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(model.transform, [table]).get(30).shape == (30, 3)
        with pytest.raises(cf.ClosefitError, match="spawn"):
            pool.apply_async(model.transform, [path]).get(30)


def test_time_zones_and_periods_are_labels_that_keep_their_text(table):
    times = {
        "t": pd.to_datetime(["2024-01-01T10:00:00+05:30"] * 30),
        "month": pd.period_range("2020-01", periods=30, freq="M"),
        "quarter": pd.period_range("2020-01", periods=30, freq="Q"),
    }
    TABLE.assign(**times).to_parquet(path := table.with_suffix(".parquet"))
    (model := cf.pca(path)).apply(path, table.with_name("scores.csv"))
    assert model.columns == ("a", "b", "c")
    written = table.with_name("scores.csv").read_text().splitlines()[1]
    assert written.startswith("2024-01-01T10:00:00+05:30,2020-01,2020Q1,")


def test_a_pipe_may_hold_parquet(table):
    command = [*COMMAND, "apply", table.with_name("model"), "-", "--reconstruct"]
    ran = subprocess.run(command, input=TABLE.to_parquet(), capture_output=True, check=True)
    assert_allclose(pd.read_csv(io.BytesIO(ran.stdout)), TABLE)


def test_text_that_starts_like_a_compressed_stream(write):
    assert cf.pca(write("term,a,b\n" + "x^2,1.5,2\nx^2,3,0.5\n" * 50_000)).n == 100_000


def test_long_integers_reach_numpy_rounded_once(tmp_path):
    pl.DataFrame({"v": (values := 2**53 + 2 * np.arange(6))}).write_parquet(tmp_path / "t.parquet")
    assert_array_equal(cf.read(tmp_path / "t.parquet").to_numpy()[:, 0], values.astype(float))


def test_sparse_files_packed_and_damaged(write, tmp_path):
    mmwrite(text := io.BytesIO(), sparse.coo_array(TABLE.to_numpy()))
    assert_allclose(cf.read(write(gzip.compress(text.getvalue()), "counts.gz")).to_numpy(), TABLE)
    arrays = {"data": [1.0, 2, 3], "indices": [0, 2**30, 1], "indptr": [0, 2, 3]}
    np.savez(tmp_path / "s.npz", format=b"csc", shape=(3, 2), **arrays)
    with pytest.raises(cf.ClosefitError, match="not a whole sparse matrix"):
        cf.read(tmp_path / "s.npz")


@pytest.mark.filterwarnings("error::DeprecationWarning:closefit")
def test_a_workbooks_limit_counts_values_and_not_formats(table, write):
    TABLE.to_excel(path := table.with_suffix(".xlsx"), index=False)
    book = openpyxl.load_workbook(path)
    book.active["HZ1048576"].font = openpyxl.styles.Font(bold=True)
    book.save(path)
    assert_allclose(cf.read(path).to_numpy(), TABLE)
    start = zipfile.ZipFile(path).getinfo("xl/worksheets/sheet1.xml").header_offset + 54
    with pytest.raises(cf.ClosefitError, match="not a workbook"):
        cf.read(
            write(path.read_bytes()[:start] + b"\xff" * 4 + path.read_bytes()[start + 4 :], "bad")
        )
    book.active["CR1048576"] = 1  # 100.7 million cells
    book.save(path)
    with pytest.raises(cf.ClosefitError, match="limit of 100,000,000 cells"):
        cf.read(path)


def test_a_containers_limit_is_found(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/job\n0::/pod/app\n",
        "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "700\n",
        "sys/fs/cgroup/pod/app/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "500\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroup_limits(tmp_path)) == [700, 500]
