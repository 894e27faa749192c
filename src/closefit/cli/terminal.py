"""Exit statuses, and the notes and progress that go to standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from closefit.errors import printable
from closefit.files.reader import progress

if TYPE_CHECKING:
    from rich.progress import Progress

# Exit statuses. The last three are a shell's: 128 and the number of the signal.
BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141
TERMINATED = 143

_PATIENCE = 0.5  # the seconds of work after which a bar appears


def note(message: str) -> None:
    """Prints a line to standard error, with any control characters spelled out."""
    print(printable(message), file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[None]:
    """On a terminal, shows how far a pass has come once the work has taken a while."""
    started = time.monotonic()
    bar: Progress | None = None

    def show(name: str, share: float) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() <= started + _PATIENCE:
                return
            bar = stack.enter_context(_bar())
            bar.add_task("", total=1)
        (task,) = bar.tasks
        if share < task.completed:  # another pass, or the next file
            bar.reset(task.id)
        bar.update(task.id, description=printable(name), completed=share)

    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.callback(progress.reset, progress.set(show))
        yield


def _bar() -> "Progress":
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
