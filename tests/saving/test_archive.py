import errno
import os

import numpy as np
import pytest

import closefit as cf
from closefit.views.archive import KINDS
from closefit.views.json import as_json
from tests.helpers import PEARSON

ROWS = np.column_stack([PEARSON, PEARSON @ [1, 2] + 0.01 * np.cos(np.arange(10))])
MODEL = cf.pca(ROWS, 2, scale=True)
RESULTS = {
    "Bootstrap": lambda: MODEL.bootstrap(ROWS, 20),
    "Diagnosis": lambda: MODEL.diagnose(ROWS),
    "Flat": lambda: cf.fit_plane(ROWS),
    "NeuralPCA": lambda: cf.NeuralPCA(1, "apex").fit(np.tile(ROWS, (5, 1))),
    "PCA": lambda: MODEL,
    "Planes": lambda: cf.fit_planes(ROWS, groups=list("aaaabbbbcc")),
    "Regression": lambda: cf.pcr(ROWS[:, :2], ROWS[:, 2]),
    "Relation": lambda: cf.relations(ROWS)[0],
    "Relations": lambda: cf.relations(ROWS),
    "Rotation": MODEL.varimax,
    "Scatter": lambda: cf.Scatter.of(ROWS),
    "StraightLine": lambda: cf.deming(*PEARSON.T),
    "Zone": lambda: cf.minimum_zone(ROWS, 2),
}


def test_every_kind_is_covered():
    assert set(KINDS) - set(RESULTS) == {"Experience", "Progress", "Layer"}


@pytest.mark.parametrize("kind", RESULTS)
def test_a_round_trip_changes_nothing(tmp_path, kind):
    result = RESULTS[kind]()
    result.save(tmp_path / "saved")
    loaded = cf.load(tmp_path / "saved")
    assert (type(loaded), as_json(loaded), loaded._repr_html_()) == (
        type(result),
        as_json(result),
        result._repr_html_(),
    )


def test_saved_parts_add_up(tmp_path):
    cf.Scatter.of(ROWS[:4]).save(tmp_path / "monday")
    total = cf.load(tmp_path / "monday") + cf.Scatter.of(ROWS[4:])
    np.testing.assert_allclose(total.gram, cf.Scatter.of(ROWS).gram)


def test_newer_damaged_and_foreign_files(tmp_path, write):
    MODEL.save(tmp_path / "model")
    whole = (tmp_path / "model").read_bytes()
    flipped = whole.replace(MODEL.mean.tobytes(), bytes(24))
    np.savez(
        tmp_path / "newer.npz",
        header=np.frombuffer(b'{"format": "closefit", "version": 2}', np.uint8),
    )
    np.savez(tmp_path / "foreign.npz", x=np.array([{}], object))
    cases = {
        write(whole[:-40], "cut"): "damaged",
        write(flipped, "flipped"): "damaged",
        tmp_path / "newer.npz": "version 2.*Upgrade",
        tmp_path / "foreign.npz": "not a saved closefit result",
        tmp_path / "absent": "cannot read",
    }
    for path, message in cases.items():
        with pytest.raises(cf.ClosefitError, match=message):
            cf.load(path)


def test_a_full_disk_leaves_the_old_file(write, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    old = write("old", "model")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(cf.ClosefitError, match="No space left"):
        MODEL.save(old)
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]
