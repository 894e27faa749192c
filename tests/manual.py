"""Runs the manual's examples. `make examples` rewrites their output and pictures."""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from tests.helpers import ROOT

EXAMPLE = re.compile(
    r"^(?P<source>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)(\n```output\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


def run(page, folder):
    """Each example of a page, in order, with what it prints."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    names, found = {}, []
    with chdir(folder):
        for example in EXAMPLE.finditer(page.read_text("utf-8")):
            if example["language"] == "python":
                with redirect_stdout(io.StringIO()) as stream:
                    exec(compile(example["code"], page.name, "exec"), names)
                printed = stream.getvalue()
            else:
                command, env = ["sh", "-ec", example["code"]], os.environ | {"PATH": path}
                printed = subprocess.check_output(command, env=env, encoding="utf-8")
            found.append((example, re.sub(r" +$", "", printed, flags=re.MULTILINE)))
    return found


def is_shown(example):
    """Python's output always is, and a command's where the page has a block for it."""
    return example["language"] == "python" or example["shown"] is not None


def rewrite(page):
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        for example, printed in reversed(run(page, Path(folder))):
            output = f"\n```output\n{printed}```\n" if printed and is_shown(example) else ""
            text = text[: example.end("source")] + output + text[example.end() :]
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, ROOT / "docs" / "pictures")
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for each in PAGES:
        rewrite(each)
