"""The installed package works away from the checkout. Its dependencies are this environment's."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import PENGUINS, ROOT


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_command_runs_from_an_install(tmp_path, origin):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    plain = ["--no-deps", "--no-build-isolation", "--no-index"]
    if origin == "wheel":
        subprocess.run([*pip, "wheel", *plain, "--wheel-dir", tmp_path, ROOT], check=True)
        (wanted,) = tmp_path.glob("*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        wanted = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    subprocess.run([*pip, "install", *plain, "--target", site, wanted], check=True)
    arguments = [site / "bin" / "closefit", "pca", PENGUINS]
    arguments += ["--report", "report.html"] * (origin == "wheel")
    subprocess.run(arguments, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert (tmp_path / "report.html").exists() == (origin == "wheel")
    assert (site / "closefit" / "display" / "page.html").exists()
    assert (site / "closefit" / "py.typed").exists()
