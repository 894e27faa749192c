"""Every example in the README, the docs and the reference runs, and prints what is shown."""

import doctest
import inspect
import re
import shutil

import numpy as np
import pytest

import closefit as cf
from tests.helpers import ROOT
from tests.manual import PAGES, is_shown, run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_print_what_they_show(page, tmp_path):
    for example, printed in run(page, tmp_path):
        assert not is_shown(example) or printed == (example["shown"] or "")


@pytest.mark.parametrize("name", [n for n in cf.__all__ if inspect.isfunction(getattr(cf, n))])
def test_each_function_has_its_reference(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(getattr(cf, name))
    assert all(f"\n{section}:\n" in text for section in ("Returns", "Raises", "Examples"))
    example = doctest.DocTestParser().get_doctest(text, {"cf": cf, "np": np}, name, None, 0)
    assert not doctest.DocTestRunner().run(example).failed


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "functions.md").read_text("utf-8")
    assert set(re.findall(r"^::: closefit\.(\w+)$", page, re.MULTILINE)) == set(cf.__all__)
