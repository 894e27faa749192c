"""Every `python` and `sh` block in the README and the docs runs, page by page and in order."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import closefit as cf
from tests.helpers import ROOT

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(p.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            assert subprocess.run(["sh", "-ec", code], check=False).returncode == 0


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "functions.md").read_text("utf-8")
    assert set(re.findall(r"^::: closefit\.(\w+)$", page, re.MULTILINE)) == set(cf.__all__)
