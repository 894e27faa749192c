"""The type of a chart, and the colours and fonts that all charts share."""

from typing import TYPE_CHECKING

import altair as alt

if TYPE_CHECKING:

    class Chart(alt.LayerChart):
        """A layered Altair chart. Altair's `__getattr__` is hidden, as it lets any typo pass."""

        __getattr__: None  # type: ignore[assignment, misc]
        title: alt.Title | str
        width: int
        height: int

else:
    Chart = alt.LayerChart

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE = "#0072B2"
ORANGE = "#E69F00"
RED = "#D55E00"
INK = "#22303c"
GREY = "#8794a1"
PALE = "#c3ccd4"
PALETTE = [BLUE, ORANGE, "#009E73", "#CC79A7", "#56B4E9", RED, "#000000", GREY]
DASHES = (4, 3)


def house_style() -> alt.Config:
    return alt.Config(
        font="Helvetica, Arial, sans-serif",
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
