"""Charts of principal components."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import altair as alt
import numpy as np

from closefit.errors import ClosefitError
from closefit.methods.pca.model import PCA
from closefit.sources import Block, Source, open_source
from closefit.sources.columns import match
from closefit.types import Data, Floats
from closefit.views.charts.sample import Sample, sample
from closefit.views.charts.style import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    RED,
    SIZE,
    Chart,
    axes,
    captions,
    chart,
    dots,
    equal_axes,
    finished,
    rule,
    short,
    tips,
)
from closefit.views.numbers import percent

_MOST_ARROWS = 14
_CURVES_FROM = 40


class ComponentCharts:
    """`PCA.plot`. `components` picks two, counting from 1; `color` and `label` name columns."""

    def __init__(self, model: PCA) -> None:
        self.model = model

    def __call__(self) -> Chart:
        return self.scree()

    def scree(self, most: int = 20) -> Chart:
        """Each component's share of the variance."""
        model = self.model
        shares = np.concatenate([model.variances, model.dropped_variances])[:most] / (
            model.total_variance or 1
        )
        numbers = np.arange(1, len(shares) + 1)
        position: dict[str, Any] = {
            "x": alt.X("x:O", title="Component", axis=alt.Axis(labelAngle=0)),
            "y": alt.Y(
                "y:Q", title="Share of the variance", axis=alt.Axis(format="~%", tickCount=5)
            ),
        }
        bars = chart(
            x=numbers,
            y=shares,
            held=np.cumsum(shares),
            fill=np.where(numbers <= model.k, BLUE, "#c3ccd4"),
        )
        layers = [
            bars.mark_bar().encode(
                **position,
                color=alt.Color("fill:N", scale=None),
                tooltip=tips(x="Component", y="Share", held="Cumulative"),
            )
        ]
        notes = [f"{model.k} kept, with {percent(model.explained.sum())} of the variance"]
        if model.noise_limits is not None and model.noise_limits.any():
            limits = model.noise_limits[:most] / model.total_variance
            layers.append(
                chart(x=numbers[: len(limits)], y=limits)
                .mark_tick(color=RED, thickness=2)
                .encode(**position)
            )
            notes.append("Orange marks: the most that noise would give")
        return finished(layers, "Variance by component", notes)

    def scores(
        self,
        data: Data,
        color: Data = None,
        label: Data = None,
        components: tuple[int, int] = (1, 2),
    ) -> Chart:
        """The rows on two components, with equal axes."""
        return self._map(data, color, label, components, arrows=False)

    def biplot(
        self,
        data: Data,
        color: Data = None,
        label: Data = None,
        components: tuple[int, int] = (1, 2),
    ) -> Chart:
        """The same, with an arrow for each of the columns that load most."""
        return self._map(data, color, label, components, arrows=True)

    def circle(self, components: tuple[int, int] = (1, 2)) -> Chart:
        """Each column's correlations with two components."""
        pair, turns = self._pair(components), np.linspace(0, 2 * np.pi, 181)
        ring = chart(x=np.cos(turns), y=np.sin(turns), turn=turns).mark_line(
            color=GREY, strokeWidth=1
        )
        position = axes(self._title(pair[0]), self._title(pair[1]), [[-1.15, 1.15]] * 2)
        x, y = self.model.correlations[pair]
        shown = np.argsort(-np.hypot(x, y), kind="stable")[:2000]
        heads = chart(
            x=x[shown], y=y[shown], name=[short(self.model.columns[j], 60) for j in shown]
        )
        layers = [
            ring.encode(**position, order="turn:Q"),
            rule(x=0),
            rule(y=0),
            dots(heads, len(shown), color=RED).encode(
                x="x:Q", y="y:Q", tooltip=tips(name="Column", x="First", y="Second")
            ),
            *self._arrows(x, y, 2.3 / 360),
        ]
        return finished(layers, "Correlation circle", [self._arrow_note()], 360, 360)

    def loadings(self, most: int = 3) -> Chart:
        """The first components' loadings by column: bars, or curves where there are many."""
        model = self.model
        count, width = min(most, model.k), len(model.columns)
        self._pair((1, 1))
        shown = np.arange(0, width, -(-width * count // 4500))
        names = [short(model.columns[j], 60) for j in shown]
        along, title = _spectral_axis(model.columns)
        layer = chart(
            x=np.tile(along[shown], count),
            y=model.loadings[:count, shown].ravel(),
            name=names * count,
            component=np.repeat([self._title(j) for j in range(count)], len(shown)),
        )
        colour = alt.Color("component:N", title=None, sort=None, scale=alt.Scale(range=PALETTE))
        hover = tips(name="Column", y="Loading")
        if width > _CURVES_FROM:
            curves = layer.mark_line(strokeWidth=1.4).encode(
                **axes(title, "Loading"), color=colour, tooltip=hover
            )
            note = f"{len(shown):,} of {width:,} columns, evenly spaced" * (len(shown) < width)
            return finished([curves, rule(y=0)], "Loadings", [note])
        bars = layer.mark_bar().encode(
            y=alt.Y(
                "name:N", title=None, sort=None, axis=alt.Axis(labelLimit=130, labelOverlap=False)
            ),
            yOffset=alt.YOffset("component:N", sort=None),
            x=alt.X("y:Q", title="Loading", axis=alt.Axis(tickCount=6)),
            color=colour,
            tooltip=hover,
        )
        return finished(
            [bars], "Loadings", width=SIZE - 60, height=max(240, width * (6 * count + 8))
        )

    def _map(
        self, data: Data, color: Data, label: Data, components: tuple[int, int], arrows: bool
    ) -> Chart:
        model, pair, source = self.model, self._pair(components), open_source(data)

        def figures(block: Block) -> Floats:
            scores = model.scores_of(block)[:, pair]
            return np.column_stack([np.square(scores * model.whitening[pair]).sum(axis=1), scores])

        drawn = sample(match(source, model.columns), figures)
        x, y = drawn.figures[:, 1:].T
        reach = np.hypot(*model.loadings[pair]).max() or 1.0
        tips_x, tips_y = model.loadings[pair] * arrows * np.quantile(np.hypot(x, y), 0.95) / reach
        domains, width, height = equal_axes(np.append(x, 1.2 * tips_x), np.append(y, 1.2 * tips_y))
        pixel = (domains[0][1] - domains[0][0]) / width
        names = drawn.names(source, label)
        fields, channels = _colouring(drawn, source, color)
        points = dots(
            chart(x=x, y=y, name=names, **fields), len(x), **{"opacity": 0.4} if arrows else {}
        )
        hover = [
            *tips(name="Row", x=model.names[pair[0]], y=model.names[pair[1]]),
            *[alt.Tooltip("group:N", title="Group")] * bool(fields),
        ]
        layers = [
            points.encode(
                **axes(self._title(pair[0]), self._title(pair[1]), domains),
                **channels,
                tooltip=hover,
            ),
            rule(x=0),
            rule(y=0),
        ]
        if arrows:
            layers += self._arrows(tips_x, tips_y, pixel)
        else:
            layers.append(
                captions(x, y, names, drawn.extremes(len(x) if len(x) <= 50 else 4), [pixel] * 2)
            )
        notes = [drawn.note, self._arrow_note() * arrows]
        return finished(layers, "Biplot" if arrows else "Scores", notes, width, height)

    def _arrows(self, x: Floats, y: Floats, pixel: float) -> list[Chart]:
        """Arrows from the origin for the longest columns, spread over the directions."""
        order = np.argsort(-np.hypot(x, y), kind="stable")
        if len(order) > _MOST_ARROWS:
            sectors = (np.arctan2(y, x)[order] / (2 * np.pi) % 1 * _MOST_ARROWS).astype(int)
            order = order[np.sort(np.unique(sectors, return_index=True)[1])]
        layer = chart(
            x=x[order],
            y=y[order],
            zero=0.0 * order,
            heading=np.degrees(np.arctan2(x, y))[order] % 360,
        )
        heading = alt.Angle("heading:Q", scale=None)
        return [
            layer.mark_rule(color=INK, opacity=0.7).encode(
                x="x:Q", y="y:Q", x2="zero:Q", y2="zero:Q"
            ),
            layer.mark_point(shape="triangle", filled=True, color=INK, size=40, opacity=1).encode(
                x="x:Q", y="y:Q", angle=heading
            ),
            captions(
                x[order],
                y[order],
                [self.model.columns[j] for j in order],
                range(len(order)),
                [pixel] * 2,
                outward=True,
            ),
        ]

    def _arrow_note(self) -> str:
        return "Arrows: the strongest column in each direction" * (
            len(self.model.columns) > _MOST_ARROWS
        )

    def _pair(self, components: tuple[int, int]) -> list[int]:
        if not all(1 <= number <= self.model.k for number in components):
            raise ClosefitError(
                f"this chart needs component {max(components)} of {self.model.k}. Fit more."
            )
        return [number - 1 for number in components]

    def _title(self, j: int) -> str:
        return f"{self.model.names[j]} ({percent(self.model.explained[j])})"


def _spectral_axis(columns: Sequence[str]) -> tuple[Floats, str]:
    """The wavelengths or the like in names such as nm900, or else the columns' numbers."""
    found = [re.fullmatch(r"\D*?(\d+(?:\.\d+)?)\D*", name) for name in columns]
    values = np.array([float(match[1]) for match in found if match])
    if len(values) == len(columns) and abs(np.sign(np.diff(values)).sum()) == len(values) - 1:
        return values, f"{short(columns[0])} to {short(columns[-1])}"
    return np.arange(1.0, len(columns) + 1), "Column number"


def _colouring(drawn: Sample, source: Source, color: Data) -> tuple[dict[str, Any], dict[str, Any]]:
    """A field and its channels: colour and shape for groups, and a ramp for many numbers."""
    if color is None:
        return {}, {}
    title = short(color) if isinstance(color, str) else None
    cells = drawn.labels(source, color)
    counts = Counter(cells)
    if len(counts) > len(PALETTE):
        with suppress(TypeError, ValueError):
            ramp = alt.Color("group:Q", title=title, scale=alt.Scale(scheme="viridis"))
            return {"group": np.array(cells, float)}, {"color": ramp}
    common = {cell for cell, _ in counts.most_common(len(PALETTE) - (len(counts) > len(PALETTE)))}
    groups = [
        "(none)" if cell is None else short(cell) if cell in common else "(other)" for cell in cells
    ]
    order = sorted(set(groups), key=lambda name: (name.startswith("("), name))
    return {"group": groups}, {
        "color": alt.Color("group:N", title=title, scale=alt.Scale(domain=order, range=PALETTE)),
        "shape": alt.Shape("group:N", title=title, scale=alt.Scale(domain=order)),
    }
