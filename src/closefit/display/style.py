"""What all charts share. Fields have fixed names, so that users' names are only ever text."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from operator import eq
from textwrap import wrap
from typing import Any, TypeAlias

import altair as alt
import numpy as np
import polars as pl

from closefit.errors import printable
from closefit.runtime.forks import require_polars
from closefit.types import Floats

Chart: TypeAlias = Any
"""An Altair chart, plain or layered."""

SIZE, HEIGHT = 400, 280
XY = {"x": "x:Q", "y": "y:Q"}
"""The position of a layer whose axes another layer has set."""
# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, RED, INK, GREY = "#0072B2", "#E69F00", "#D55E00", "#22303c", "#8794a1"
PALE = "#c3ccd4"
PALETTE = [BLUE, ORANGE, "#009E73", "#CC79A7", "#56B4E9", RED, "#000000", GREY]
FONT = "Helvetica, Arial, sans-serif"
_NOTE_WIDTH = 56
"""The letters that fit across a phone."""


def chart(**fields: Any) -> Chart:
    """The start of a layer, over columns of equal length."""
    require_polars()
    return alt.Chart(pl.DataFrame(fields, strict=False, nan_to_null=True))


def short(text: object, most: int = 24) -> str:
    """A name or label, cut to fit."""
    shown = printable(str(text))
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def abridged(text: object, most: int = 24) -> str:
    """The same with its end kept, where ids differ."""
    shown, head = printable(str(text)), most // 3
    return shown if len(shown) <= most else f"{shown[:head]}…{shown[head + 1 - most :]}"


def distinct(names: Sequence[object], most: int = 24) -> list[str]:
    """Names cut to fit, around the place where each differs from the one most like it."""
    whole = [printable(str(name)) for name in names]
    ordered, shared = sorted(set(whole)), dict.fromkeys(whole, 0)
    for pair in pairwise(ordered):
        length = sum(takewhile(bool, map(eq, *pair)))
        shared |= {name: max(shared[name], length) for name in pair}

    def cut(name: str) -> str:
        if len(name) <= most or shared[name] < most - 4:
            return short(name, most)
        head = most // 3
        start = min(shared[name] - 4, len(name) - (most - head - 1))
        return f"{name[:head]}…{short(name[start:], most - head - 1)}"

    shown, seen = list(map(cut, whole)), Counter[str]()
    for i, text in enumerate(shown):
        seen[text] += 1
        shown[i] = text if seen[text] == 1 else f"{text} ({seen[text]})"
    return shown


def axes(x: str, y: str, domains: Sequence[Sequence[float]] | None = None) -> dict[str, Any]:
    x_domain, y_domain = domains or (None, None)
    return {
        "x": alt.X("x:Q", title=short(x, 60), scale=_scale(x_domain), axis=ticks()),
        "y": alt.Y("y:Q", title=short(y, 60), scale=_scale(y_domain), axis=ticks()),
    }


def _scale(domain: Sequence[float] | None) -> alt.Scale:
    if domain is None:
        return alt.Scale(zero=False, nice=False, padding=16)
    return alt.Scale(domain=list(domain), nice=False, zero=False)


def ticks(count: int = 6, **style: Any) -> alt.Axis:
    return alt.Axis(tickCount=count, **style)


def around(values: Floats) -> list[float]:
    """A domain that leaves room for a label."""
    margin = 0.1 * (np.ptp(values) or abs(values[0]) or 1.0)
    return [float(values.min() - margin), float(values.max() + margin)]


def equal_axes(x: Floats, y: Floats) -> tuple[list[list[float]], int, int]:
    """Domains around the points, and a width and a height at which a unit is as long on both."""
    spans = np.array([np.ptp(x), np.ptp(y)])
    unit = 1.12 * (spans.max() or 1.0) / SIZE
    sizes = np.clip(np.ceil(1.12 * spans / unit), [0.75 * SIZE, 0.5 * SIZE], SIZE)
    middles = np.array([x.max() + x.min(), y.max() + y.min()]) / 2
    domains = np.transpose([middles - unit * sizes / 2, middles + unit * sizes / 2]).tolist()
    return domains, int(sizes[0]), int(sizes[1])


def tips(**titles: str) -> list[Any]:
    """Hover labels for fields: numbers, except for the field `name`."""
    return [
        alt.Tooltip("name:N", title=title)
        if field == "name"
        else alt.Tooltip(f"{field}:Q", title=title, format=".5~g")
        for field, title in titles.items()
    ]


def dots(layer: Chart, count: int, **style: Any) -> Chart:
    """Points that get smaller and fainter as they get many."""
    size, opacity = (48, 0.85) if count < 150 else (28, 0.7) if count < 1000 else (12, 0.5)
    usual = {"filled": True, "size": size, "opacity": opacity, "color": BLUE, "strokeWidth": 0}
    return layer.mark_point(**usual | style)


def rule(**position: float) -> Chart:
    """A dashed line across the chart at one x or y."""
    ((channel, value),) = position.items()
    layer = chart(**{channel: [value]}).mark_rule(color=GREY, strokeDash=[4, 3])
    return layer.encode(**{channel: f"{channel}:Q"})


def finished(
    layers: Sequence[Chart],
    title: str,
    notes: Sequence[str] = (),
    width: int = SIZE,
    height: int = HEIGHT,
) -> Chart:
    """The layers under a title, in the house style."""
    subtitle = [line for note in notes for line in wrap(note, _NOTE_WIDTH)] or alt.Undefined
    heading = alt.Title(title, subtitle=subtitle, anchor="start")
    return alt.layer(*layers, title=heading, width=width, height=height, config=_house_style())


def _house_style() -> alt.Config:
    return alt.Config(
        font=FONT,
        padding=10,
        aria=False,
        view=alt.ViewConfig(stroke=None),
        title=alt.TitleConfig(
            color=INK, fontSize=14, subtitleColor="#5a6875", subtitleFontSize=11, offset=12
        ),
        axis=alt.AxisConfig(
            gridColor="#edf0f3",
            domainColor=GREY,
            tickColor=GREY,
            labelColor="#4a5865",
            titleColor=INK,
            titleFontWeight="normal",
            titleFontSize=12,
            labelFontSize=11,
            labelOverlap=True,
            labelSeparation=4,
        ),
        legend=alt.LegendConfig(
            orient="bottom", titleFontWeight="normal", labelFontSize=11, symbolOpacity=1, columns=3
        ),
    )


def colouring(cells: Sequence[object], title: str | None) -> tuple[Any, dict[str, Any]]:
    """The field `group` and its channels: colour and shape for groups, a ramp for many numbers."""
    counts, room = Counter(cells), len(PALETTE)
    if len(counts) > room:
        with suppress(TypeError, ValueError):
            ramp = alt.Color("group:Q", title=title, scale=alt.Scale(scheme="viridis"))
            return np.array(cells, float), {"color": ramp}
        room -= 1  # for the others
    commonest = [cell for cell, _ in counts.most_common(room)]
    names = dict(zip(commonest, distinct(commonest), strict=True)) | {None: "(none)"}
    groups = [names.get(cell, "(other)") for cell in cells]
    order = sorted(set(groups), key=lambda name: (name.startswith("("), name))
    return groups, {
        "color": alt.Color("group:N", title=title, scale=alt.Scale(domain=order, range=PALETTE)),
        "shape": alt.Shape("group:N", title=title, scale=alt.Scale(domain=order)),
    }
