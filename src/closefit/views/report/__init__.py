"""One HTML file that works offline: findings, then charts, then tables."""

import json
from importlib.resources import files
from pathlib import PurePath
from string import Template

import vl_convert

from closefit import __version__
from closefit.display.document import safe
from closefit.files import Table
from closefit.inputs import open_source, with_weights
from closefit.saving.atomic import replacing
from closefit.types import Data, FilePath
from closefit.views.report.contents import contents
from closefit.views.summaries.common import describe

_EXPORTS = "window.vegaEmbed = vegaEmbed;"


def write_report(result: object, path: FilePath, data: Data, color: Data, weights: Data) -> None:
    """Writes the report on a result and the rows that it came from."""
    source = None if data is None else open_source(data)
    rows = with_weights(source, weights) if source and source.repeatable else None
    report = contents(result, rows, color)
    charts = json.dumps([chart.to_dict(validate=False) for chart in report.charts])
    page = Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=safe(report.title or describe(result).headline),
        origin=safe(_origin(source) if isinstance(source, Table) else ""),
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
    with replacing(path) as file:
        file.write(page.encode())


def _origin(table: Table) -> str:
    """How the files were read. A report gets passed on, so their folders stay out of it."""
    description = table.description
    for reader in table.readers:
        description = description.replace(reader.name, PurePath(reader.name).name)
    return f"Read {description}."
