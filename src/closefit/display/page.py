"""One HTML file that works offline: findings, then charts, then tables."""

import json
from base64 import b64encode
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import vl_convert

from closefit.version import __version__
from .document import Grid, Report, safe

_EXPORTS = "window.vegaEmbed = vegaEmbed;"
_ZOOM = {"type": "interval", "encodings": ["x", "y"], "zoom": "wheel![event.ctrlKey]"}
"""With a key held, so that the wheel alone still scrolls the page. A pinch sends the same."""


def page(report: Report, origin: str) -> str:
    """The report's HTML. `origin` says where its rows came from."""
    specs = [chart.to_dict(validate=False) for chart in report.charts]
    figures = "".join(map(_still, specs))
    charts = json.dumps(list(map(_zoomable, specs)))
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=safe(report.title),
        origin=safe(origin),
        findings="".join(
            f"<li>{safe(part)}</li>" if isinstance(part, str) else part.html()
            for part in report.findings
        ),
        figures=figures,
        tables="".join(map(_boxed, report.tables)),
        version=__version__,
        library=_library(),
        # With no "<" left, no name or label can end the script that holds it.
        charts=charts.replace("<", "\\u003c"),
    )


@cache
def _library() -> str:
    """Vega's scripts, which take over a second to bundle."""
    return vl_convert.javascript_bundle(_EXPORTS).replace("</script", "<\\/script")


def _boxed(table: Grid) -> str:
    """A table that would not fit in half of the page gets all of it."""
    wide = max(map(len, table.text().splitlines())) > 56
    return f'<div class="table{" wide" * wide}">{table.html()}</div>'


def _still(spec: dict[str, Any]) -> str:
    """A figure with a picture of its chart, for readers that run no scripts."""
    picture = b64encode(vl_convert.vegalite_to_png(spec, scale=1.5)).decode()
    image = f'<img alt="{safe(spec["title"]["text"])}" src="data:image/png;base64,{picture}">'
    return f"<figure><noscript>{image}</noscript></figure>"


def _zoomable(spec: dict[str, Any]) -> dict[str, Any]:
    """The chart with its axes bound to the wheel and to dragging, if both show numbers."""
    layers = spec["layer"]
    for layer in layers:
        encoding = layer.get("encoding", {})
        if all(encoding.get(axis, {}).get("type") == "quantitative" for axis in "xy"):
            layer["params"] = [{"name": "zoom", "select": _ZOOM, "bind": "scales"}]
            break
    for part in (part for layer in layers for part in layer.get("layer", [layer])):
        if part["mark"]["type"] == "text":
            part["mark"]["clip"] = False  # a label may overhang the axes
    return spec
