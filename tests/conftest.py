import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from threadpoolctl import threadpool_limits

from closefit.cli import run

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def closefit(capsys):
    """Runs the command in this process."""

    def command(*arguments, status=0):
        capsys.readouterr()
        assert run([str(argument) for argument in arguments]) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        return SimpleNamespace(out=out, err=err, json=lambda: json.loads(out))

    return command


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a new file."""

    def to_file(content, name="table.csv", encoding="utf-8") -> Path:
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return to_file


@pytest.fixture
def one_thread():
    """Keeps memory figures the same on a machine with many cores."""
    with threadpool_limits(1):
        yield
