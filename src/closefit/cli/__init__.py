"""The `closefit` command."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from io import TextIOWrapper

from cyclopts import App, CycloptsError, Parameter

import closefit
from closefit.errors import ClosefitError, ClosefitWarning, speaking_to_shell
from .commands import geometry, hebbian, pca, regression, relations, saved
from .terminal import note

app = App(
    name="closefit",
    help="Principal components and closest fits, fast and to eleven digits.",
    version=closefit.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
COMMANDS: list[Callable[..., int | None]] = [
    pca.pca,
    geometry.fit,
    relations.relations,
    regression.regress,
    hebbian.learn,
    saved.apply,
    saved.check,
    geometry.planes,
    geometry.normals,
]
for position, command in enumerate(COMMANDS):
    app.command(command, sort_key=position)


def run(arguments: Sequence[str]) -> int:
    """Runs one command line, and gives its exit status."""
    token = speaking_to_shell.set(True)
    try:
        # The line on how the files were read says the same.
        with warnings.catch_warnings(action="ignore", category=ClosefitWarning):
            status = app(list(arguments), exit_on_error=False, print_error=False)
        sys.stdout.flush()
        return int(status or 0)
    except CycloptsError as error:
        note(f"closefit: {' '.join(str(error).split())} See --help.")
    except ClosefitError as error:
        note(f"closefit: {error}")
    except MemoryError:
        note("closefit: out of memory. Ask for fewer components with -k, or fewer columns.")
    except BrokenPipeError:
        # Python would complain at exit of what it could not flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        note(f"closefit: {error}")
    finally:
        speaking_to_shell.reset(token)
    return 2


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwinds, so drafts are removed
    try:
        status = run(sys.argv[1:])
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != 130:
            raise
        note("closefit: interrupted.")
        status = 130
    sys.exit(status)
