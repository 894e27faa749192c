import re
import shutil
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import closefit as cf
from tests.helpers import PEARSON, PENGUINS, ROOT, planted

HOSTILE = [
    "mass [kg]",
    "Sepal.Length",
    "<b>",
    "</script><img src=x onerror=alert(1)>",
    'a"b\\',
    "$title",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser):
    """Opens a report on a narrow screen, and checks what every report must do."""

    def open_report(path):
        page, faults, requests = browser.new_page(viewport={"width": 380, "height": 800}), [], []
        page.on(
            "console",
            lambda message: faults.append(message.text) if message.type == "error" else None,
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=20_000)
        assert (faults, requests) == ([], [path.as_uri()])
        assert page.locator("figure").count()
        for figure in page.locator("figure").all():
            assert figure.locator(".role-mark > path").count()
            drawn = figure.locator("svg.marks")
            assert drawn.bounding_box()["width"] > 0.8 * float(drawn.get_attribute("width"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        return page

    return open_report


@pytest.mark.parametrize(
    "arguments",
    [
        ["pca", PENGUINS, "-k", "auto", "--robust", "--color", "body_mass_g"],
        ["fit", "line", ROOT / "examples" / "pearson.csv"],
        ["fit", "plane", PENGUINS, "--exclude", "body_mass_g", "--robust"],
        ["fit", "point", PENGUINS],
        ["relations", PENGUINS],
        ["regress", PENGUINS, "--y", "body_mass_g"],
        ["regress", ROOT / "examples" / "pearson.csv", "--y", "y", "--method", "deming"],
        ["learn", PENGUINS, "-k", "2"],
    ],
    ids=lambda arguments: " ".join(a for a in arguments if isinstance(a, str)),
)
def test_every_command_writes_a_report_that_draws(closefit, opened, tmp_path, arguments):
    closefit(*arguments, "--report", tmp_path / "report.html")
    assert opened(tmp_path / "report.html").locator(".findings li").count()


def test_names_and_labels_stay_text(opened, tmp_path, rng):
    frame = pd.DataFrame(planted(rng, 60, [9, 5, 1, 1, 1, 0])[0], columns=HOSTILE)
    frame[HOSTILE[3] + "!"] = rng.choice(HOSTILE, 60)
    cf.pca(frame).report(tmp_path / "report.html", frame)
    page = opened(tmp_path / "report.html")
    scores = page.locator("figure").nth(1)
    scores.locator(".role-mark.mark-symbol > path").last.hover(force=True)
    assert "(row " in page.locator("#vg-tooltip-element").inner_text()
    assert page.locator("b, img").count() == 0
    assert all(name in page.locator("main").inner_text() for name in HOSTILE)
    assert {"mass [kg]", "Sepal.Length", "<b>"} <= set(
        page.locator("figure text").all_text_contents()
    )


def test_charts_zoom_save_and_show_without_scripts(browser, opened, tmp_path):
    cf.pca(PENGUINS, scale=True).report(path := tmp_path / "report.html", PENGUINS)
    page = opened(path)
    scores = page.locator("figure").nth(1)
    before = scores.locator(".role-axis-label text").all_text_contents()
    scores.locator("svg.marks").hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -900)
    page.wait_for_function(
        "before => [...document.querySelectorAll('figure')[1]"
        ".querySelectorAll('.role-axis-label text')].map(t => t.textContent).join() != before",
        arg=",".join(before),
    )
    page.keyboard.up("Control")
    for kind, start in ("PNG", b"\x89PNG"), ("SVG", b"<svg"):
        scores.locator("details").evaluate("menu => menu.open = true")
        with page.expect_download() as download:
            scores.get_by_text(f"Save as {kind}").click(delay=700)
        assert download.value.path().read_bytes().startswith(start)

    still = browser.new_page(java_script_enabled=False, viewport={"width": 380, "height": 800})
    still.goto(path.as_uri())
    still.emulate_media(media="print")
    boxes = [image.bounding_box() for image in still.locator("figure img").all()]
    assert len(boxes) == page.locator("figure").count()
    assert all(box["height"] > 50 and box["x"] + box["width"] <= 380 for box in boxes)


def test_labels_do_not_collide_on_a_phone(opened, tmp_path, rng):
    rows = rng.normal(size=(80, 3)) @ rng.normal(size=(3, 14)) + rng.normal(0, 0.3, (80, 14))
    frame = pd.DataFrame(rows).add_prefix("column_")
    cf.pca(frame, 3, scale=True).report(tmp_path / "report.html", frame)
    counts = []
    for figure in opened(tmp_path / "report.html").locator("figure").all():
        labels = figure.locator('.role-mark text[opacity="1"]:not([stroke])').all()
        boxes = [np.reshape([*label.bounding_box().values()], (2, 2)) for label in labels]
        for (a, own), (b, other) in combinations(boxes, 2):
            assert (np.minimum(a + own, b + other) - np.maximum(a, b)).min() < 1
        counts.append(len(labels))
    assert max(counts) > 5


def test_a_million_rows_are_sampled_with_the_oddest_kept(tmp_path, rng):
    rows = np.tile(planted(rng, 10_000, [9, 5, 1, 1, 1])[0], (100, 1))
    rows[654_320, 2] = 500
    cf.pca(rows).report(tmp_path / "report.html", rows)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert len(page) < 5e6
    assert "The oddest: row 654321, for x3" in page
    assert "of 1,000,000 rows, sampled" in page


def test_distances_are_honest():
    model = cf.pca(PENGUINS, scale=True)
    for chart in (
        model.plot.scores(PENGUINS),
        model.plot.biplot(PENGUINS),
        cf.fit_line(PEARSON).plot(PEARSON),
    ):
        spec = chart.to_dict()
        x, y = (np.ptp(spec["layer"][0]["encoding"][axis]["scale"]["domain"]) for axis in "xy")
        assert x / spec["width"] == pytest.approx(y / spec["height"])
    assert "PC1 (68.8%)" in model.plot.scores(PENGUINS, "species").to_json()


def test_charts_save_and_stay_legible_with_many_columns(tmp_path, rng):
    rows = rng.normal(size=(30, 400)).cumsum(axis=1)
    model = cf.pca(rows, 3)
    for suffix in "png", "html", "svg":
        model.plot.circle().save(tmp_path / f"circle.{suffix}")
    assert (tmp_path / "circle.png").read_bytes().startswith(b"\x89PNG")
    assert 2 < len(set(re.findall(r">x\d+", (tmp_path / "circle.svg").read_text("utf-8")))) <= 14
    assert model.plot.loadings().to_dict()["layer"][0]["mark"]["type"] == "line"
    assert model.diagnose(rows).plot().to_dict()["title"]["text"] == "Odd rows"
    with pytest.raises(cf.ClosefitError, match="needs component 4"):
        model.plot.scores(rows, components=(1, 4))


@pytest.mark.skipif(sys.platform != "linux", reason="counts bytes in /proc")
@pytest.mark.parametrize("flags", [[], ["--weights", "w", "--color", "site"], ["--robust"]])
def test_a_report_reads_its_file_at_most_three_times(closefit, tmp_path, rng, flags):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    table = pl.DataFrame(planted(rng, 200_000, [5, 3, 1, 0.1])[0]).with_columns(
        site=pl.Series(rng.choice(["a", "b"], 200_000)), w=pl.Series(rng.integers(1, 4, 200_000))
    )
    table.write_csv(path := tmp_path / "table.csv")
    table.head(50_000).write_csv(small := tmp_path / "small.csv")
    closefit("pca", small, "--report", tmp_path / "r.html", *flags)  # which loads the modules
    before = bytes_read()
    closefit("pca", path, "--report", tmp_path / "r.html", *flags)
    assert round((bytes_read() - before) / path.stat().st_size) <= 3
