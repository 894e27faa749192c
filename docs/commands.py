"""A hook for MkDocs: puts each command's help into the page on commands."""

from rich.console import Console

from closefit.cli import COMMANDS, app


def on_page_markdown(markdown: str, **_: object) -> str:
    marker = "<!-- the help of each command -->"
    if marker not in markdown:
        return markdown
    sections = []
    for command in COMMANDS:
        console = Console(width=92, color_system=None)
        with console.capture() as captured:
            app.help_print([command.__name__], console=console)
        sections.append(f"## closefit {command.__name__}\n\n```text\n{captured.get()}```")
    return markdown.replace(marker, "\n\n".join(sections))
