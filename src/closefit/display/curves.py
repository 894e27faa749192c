"""A value for each column: bars where the columns are few, and else curves along a spectrum."""

import re
from collections.abc import Mapping, Sequence

import altair as alt
import numpy as np

from closefit.types import Floats
from . import style
from .style import Chart, axes, chart, distinct, finished, rule, short, tips

CURVES_FROM = 40
_MOST_POINTS = 4500


def by_column(
    columns: Sequence[str], series: Mapping[str, Floats], quantity: str, title: str, *notes: str
) -> Chart:
    """One colour for each of the series."""
    width, count = len(columns), len(series)
    shown = np.arange(0, width, -(-width * count // _MOST_POINTS))
    along, axis_title = _spectral_axis(columns)
    layer = chart(
        x=np.tile(along[shown], count),
        y=np.concatenate([values[shown] for values in series.values()]),
        name=distinct([columns[j] for j in shown.tolist()]) * count,
        series=np.repeat(distinct(list(series)), len(shown)),
    )
    colour = alt.Color("series:N", title=None, sort=None, scale=alt.Scale(range=style.PALETTE))
    layer = layer.encode(color=colour, tooltip=tips(name="Column", y=quantity))
    if width > CURVES_FROM:
        curves = layer.mark_line(strokeWidth=1.4).encode(**axes(axis_title, quantity))
        thinned = f"{len(shown):,} of {width:,} columns, evenly spaced" * (len(shown) < width)
        return finished([curves, rule(y=0)], title, [*notes, thinned])
    every_name = alt.Axis(labelLimit=220, labelOverlap=False)
    bars = layer.mark_bar().encode(
        y=alt.Y("name:N", title=None, sort=None, axis=every_name),
        yOffset=alt.YOffset("series:N", sort=None),
        x=alt.X("y:Q", title=quantity, axis=style.ticks()),
    )
    return finished([bars], title, notes, style.SIZE - 80, max(200, width * (6 * count + 8)))


def _spectral_axis(columns: Sequence[str]) -> tuple[Floats, str]:
    """The wavelengths or the like in names such as nm900, or else the columns' numbers."""
    found = [re.fullmatch(r"\D*?(\d+(?:\.\d+)?)\D*", name) for name in columns]
    values = np.array([float(match[1]) for match in found if match])
    if len(values) == len(columns) and abs(np.sign(np.diff(values)).sum()) == len(values) - 1:
        return values, f"{short(columns[0])} to {short(columns[-1])}"
    return np.arange(1.0, len(columns) + 1), "Column number"
