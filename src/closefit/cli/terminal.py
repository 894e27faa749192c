"""Notes and progress, which go to standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from closefit.errors import printable
from closefit.files.reader import progress

_PATIENCE = 0.5


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[None]:
    """On a terminal, shows how far a pass has come once the work has taken a while."""
    started = time.monotonic()
    bars: list[Any] = []

    def hear(name: str, share: float) -> None:
        if not bars and time.monotonic() > started + _PATIENCE:
            bars.append(stack.enter_context(_bar()))
            bars[0].add_task("", total=1)
        for bar in bars:
            (task,) = bar.tasks
            if share < task.completed:  # another pass, or the next file
                bar.reset(task.id)
            bar.update(task.id, description=printable(name), completed=share)

    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.callback(progress.reset, progress.set(hear))
        yield


def _bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
