"""One HTML file that works offline: findings, then charts, then tables."""

import json
from importlib.resources import files
from string import Template

import vl_convert

from closefit.version import __version__
from .document import Report, safe

_EXPORTS = "window.vegaEmbed = vegaEmbed;"


def page(report: Report, origin: str) -> str:
    """The report's HTML. `origin` says where its rows came from."""
    charts = json.dumps([chart.to_dict(validate=False) for chart in report.charts])
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=safe(report.title),
        origin=safe(origin),
        findings="".join(
            f"<li>{safe(part)}</li>" if isinstance(part, str) else part.html()
            for part in report.findings
        ),
        figures="<figure></figure>" * len(report.charts),
        tables="".join(f'<div class="table">{table.html()}</div>' for table in report.tables),
        version=__version__,
        library=vl_convert.javascript_bundle(_EXPORTS).replace("</script", "<\\/script"),
        # With no "<" left, no name or label can end the script that holds it.
        charts=charts.replace("<", "\\u003c"),
    )
