"""Colours and shapes that tell groups of rows apart."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import altair as alt
import numpy as np

from closefit.views.charts.style import PALETTE, short


def colouring(cells: Sequence[object], title: str | None) -> tuple[Any, dict[str, Any]]:
    """The field `group` and its channels: colour and shape for groups, a ramp for many numbers."""
    counts, room = Counter(cells), len(PALETTE)
    if len(counts) > room:
        with suppress(TypeError, ValueError):
            ramp = alt.Color("group:Q", title=title, scale=alt.Scale(scheme="viridis"))
            return np.array(cells, float), {"color": ramp}
        room -= 1  # for the others
    names = {cell: short(cell) for cell, _ in counts.most_common(room)} | {None: "(none)"}
    groups = [names.get(cell, "(other)") for cell in cells]
    order = sorted(set(groups), key=lambda name: (name.startswith("("), name))
    return groups, {
        "color": alt.Color("group:N", title=title, scale=alt.Scale(domain=order, range=PALETTE)),
        "shape": alt.Shape("group:N", title=title, scale=alt.Scale(domain=order)),
    }
