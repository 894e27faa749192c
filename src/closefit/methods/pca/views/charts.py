"""Charts of principal components."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import altair as alt
import numpy as np

from closefit import arguments
from closefit.display import percent, style
from closefit.display.captions import arrow_captions, point_captions
from closefit.display.curves import by_column
from closefit.display.style import (
    XY,
    Chart,
    axes,
    chart,
    colouring,
    distinct,
    dots,
    finished,
    rule,
    short,
    tips,
)
from closefit.errors import ClosefitError
from closefit.sources import Block, labels_in
from closefit.types import Data, Floats
from ...sample import Sample, sample
from ..result import PCA

Pair = tuple[int, int]

_MOST_ARROWS = 14
_CIRCLE_SIZE = 360
_CIRCLE_EXTENT = 1.15


@dataclass
class ComponentCharts:
    """`PCA.plot`. `components` picks two, counting from 1; `color` and `label` name columns.

    Raises:
        ClosefitError: If the model lacks a component that the chart needs.

    Examples:
        >>> model = cf.pca("examples/penguins.csv", 2, scale=True)
        >>> model.plot.scores("examples/penguins.csv", color="species").save("scores.svg")
    """

    model: PCA

    def __call__(self) -> Chart:
        return self.scree()

    def scree(self, most: int = 20) -> Chart:
        """Each component's share of the variance."""
        model, total = self.model, self.model.total_variance or 1.0
        shares = model.all_variances[:most] / total
        numbers = np.arange(1, len(shares) + 1)
        x = alt.X("x:O", title="Component", axis=alt.Axis(labelAngle=0))
        y = alt.Y("y:Q", title="Share of the variance", axis=style.ticks(5, format="~%"))
        fills = np.where(numbers <= model.k, style.BLUE, style.PALE)
        bars = chart(x=numbers, y=shares, held=np.cumsum(shares), fill=fills).mark_bar()
        hover = tips(x="Component", y="Share", held="Cumulative")
        layers = [bars.encode(x=x, y=y, color=alt.Color("fill:N", scale=None), tooltip=hover)]
        notes = [f"{model.k} kept, with {percent(model.explained.sum())} of the variance"]
        limits = np.zeros(0) if model.noise_limits is None else model.noise_limits[:most] / total
        if limits.any() and (shares[: len(limits)] > limits)[model.k :].any():
            notes.append("The rest fade gradually, as correlated noise does")
        elif limits.any():
            marks = chart(x=numbers[: len(limits)], y=limits)
            layers.append(marks.mark_tick(color=style.RED, thickness=2).encode(x=x, y=y))
            notes.append("Orange marks: the most that noise would give")
        return finished(layers, "Variance by component", notes)

    def scores(
        self, data: Data, color: Data = None, label: Data = None, components: Pair = (1, 2)
    ) -> Chart:
        """The rows on two components, with equal axes."""
        return self._map(data, color, label, components, arrows=False)

    def biplot(
        self, data: Data, color: Data = None, label: Data = None, components: Pair = (1, 2)
    ) -> Chart:
        """The same, with an arrow for each of the columns that load most."""
        return self._map(data, color, label, components, arrows=True)

    def circle(self, components: Pair = (1, 2)) -> Chart:
        """Each column's correlations with two components."""
        pair, turns = self._positions(components), np.linspace(0, 2 * np.pi, 181)
        ring = chart(x=np.cos(turns), y=np.sin(turns), turn=turns)
        position = self._axes(pair, [[-_CIRCLE_EXTENT, _CIRCLE_EXTENT]] * 2)
        x, y = self.model.correlations[pair]
        shown = np.argsort(-np.hypot(x, y), kind="stable")[:2000]
        names = distinct([self.model.columns[j] for j in shown], 60)
        heads = dots(chart(x=x[shown], y=y[shown], name=names), len(shown), color=style.RED)
        layers = [
            ring.mark_line(color=style.GREY, strokeWidth=1).encode(**position, order="turn:Q"),
            rule(x=0),
            rule(y=0),
            heads.encode(**XY, tooltip=tips(name="Column", x="First", y="Second")),
            *self._arrows(x, y, 2 * _CIRCLE_EXTENT / _CIRCLE_SIZE),
        ]
        notes = self._arrow_notes()
        return finished(layers, "Correlation circle", notes, _CIRCLE_SIZE, _CIRCLE_SIZE)

    def loadings(self, most: int = 3) -> Chart:
        """The first components' loadings by column: bars, or curves where there are many."""
        self._positions([1])  # refuses a model with no component
        series = {self._title(j): row for j, row in enumerate(self.model.loadings[: max(most, 1)])}
        return by_column(self.model.columns, series, "Loading", "Loadings")

    def _map(self, data: Data, color: Data, label: Data, components: Pair, arrows: bool) -> Chart:
        pair, source = self._positions(components), self.model._read(data)
        drawn = sample(source, partial(self._figures, pair=pair), label, color)
        groups = None if color is None else labels_in(drawn.block, 1)
        return self._drawn(drawn, pair, groups, color, arrows)

    def _figures(self, block: Block, pair: list[int]) -> Floats:
        """Each row's T² on two components, and its scores on them."""
        scores = self.model._scores(block)[:, pair]
        return np.column_stack([np.square(scores * self.model.whitening[pair]).sum(axis=1), scores])

    def _drawn(
        self, drawn: Sample, pair: list[int], groups: list[Any] | None, color: Data, arrows: bool
    ) -> Chart:
        model, (x, y), names = self.model, drawn.figures[:, 1:].T, drawn.names()
        longest = np.hypot(*model.loadings[pair]).max() or 1.0
        stretch = np.quantile(np.hypot(x, y), 0.95) / longest if arrows else 0.0
        heads_x, heads_y = stretch * model.loadings[pair]
        domains, width, height = style.equal_axes(np.r_[x, 1.2 * heads_x], np.r_[y, 1.2 * heads_y])
        pixel = (domains[0][1] - domains[0][0]) / width

        fields, channels = {"x": x, "y": y, "name": names}, self._axes(pair, domains)
        hover = tips(name="Row", x=model.names[pair[0]], y=model.names[pair[1]])
        if groups is not None:
            title = short(color) if isinstance(color, str) else None
            fields["group"], colours = colouring(groups, title)
            channels |= colours
            hover.append(alt.Tooltip("group:N", title="Group"))
        layer = chart(**fields).encode(**channels, tooltip=hover)
        if arrows:
            layers = [dots(layer, len(x), opacity=0.4), rule(x=0), rule(y=0)]
            layers += self._arrows(heads_x, heads_y, pixel)
            return finished(layers, "Biplot", [drawn.note, *self._arrow_notes()], width, height)
        named = drawn.extremes(len(x) if len(x) <= 50 else 4)
        captions = point_captions(x, y, names, named, [pixel, pixel])
        layers = [dots(layer, len(x)), rule(x=0), rule(y=0), captions]
        return finished(layers, "Scores", [drawn.note], width, height)

    def _arrows(self, x: Floats, y: Floats, pixel: float) -> list[Chart]:
        """Arrows from the origin for the longest columns, spread over the directions."""
        order = np.argsort(-np.hypot(x, y), kind="stable")
        if len(order) > _MOST_ARROWS:
            sectors = (np.arctan2(y, x)[order] / (2 * np.pi) % 1 * _MOST_ARROWS).astype(int)
            order = order[np.sort(np.unique(sectors, return_index=True)[1])]
            lengths = np.hypot(x, y)[order]
            order = order[lengths >= lengths[0] / 4]  # the labels of stubs would crowd the origin
        x, y, names = x[order], y[order], distinct(self.model.columns, 20)
        layer = chart(x=x, y=y, zero=np.zeros(len(x)), heading=np.degrees(np.arctan2(x, y)) % 360)
        heads = layer.mark_point(shape="triangle", filled=True, color=style.INK, size=40, opacity=1)
        return [
            layer.mark_rule(color=style.INK, opacity=0.7).encode(**XY, x2="zero:Q", y2="zero:Q"),
            heads.encode(**XY, angle=alt.Angle("heading:Q", scale=None)),
            arrow_captions(x, y, [names[j] for j in order], pixel),
        ]

    def _arrow_notes(self) -> list[str]:
        thinned = len(self.model.columns) > _MOST_ARROWS
        return ["Arrows: the strongest column in each direction"] if thinned else []

    def _positions(self, components: Sequence[int]) -> list[int]:
        if max(arguments.whole_number("components", n, 1) for n in components) > self.model.k:
            raise ClosefitError(
                f"this chart needs component {max(components)} of {self.model.k}. Fit more."
            )
        return [number - 1 for number in components]

    def _axes(self, pair: list[int], domains: Sequence[Sequence[float]]) -> dict[str, Any]:
        return axes(self._title(pair[0]), self._title(pair[1]), domains)

    def _title(self, j: int) -> str:
        return f"{self.model.names[j]} ({percent(self.model.explained[j])})"
