"""The one error that bad input raises, and the wording that its messages share."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from itertools import takewhile
from traceback import walk_stack

speaking_to_shell: ContextVar[bool] = ContextVar("speaking_to_shell", default=False)
writing_page: ContextVar[bool] = ContextVar("writing_page", default=False)

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class ClosefitError(ValueError):
    """Input that closefit cannot answer for. The message names the place and the remedy."""


class MissingExtra(ClosefitError, ImportError):
    """An optional dependency is not installed."""


class ClosefitWarning(UserWarning):
    """A row or a numeric column was left out by a guess."""


def warn(message: str) -> None:
    """Warns at the user's own line."""
    frames = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    own = takewhile(lambda module: module.partition(".")[0] == "closefit", frames)
    warnings.warn(printable(message), ClosefitWarning, stacklevel=len(list(own)) + 1)


def option(name: str, value: object = True) -> str:
    """An option as the reader would type it: `--exclude batch` or `exclude="batch"`."""
    if not speaking_to_shell.get():
        return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"
    flag = "-k" if name == "k" else "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return flag if value else "--no-" + flag[2:]
    plain = re.fullmatch(r"(?:-(?=\d))?[\w.:,]+", str(value))
    return f"{flag} {value}" if plain else f"{flag} '{value}'"


def first_row() -> int:
    """Rows count from 0 in Python, and from 1 in a shell or on a page."""
    return int(speaking_to_shell.get() or writing_page.get())


def row_name(position: int, label: object = None) -> str:
    """A row as its owner counts."""
    asides = ([] if label is None else [str(label)]) + ["counting from 0"] * (not first_row())
    return f"row {position + first_row()}" + (f" ({', '.join(asides)})" if asides else "")


def listing(names: Sequence[str], most: int = 8) -> str:
    """Quoted names, cut short where there are many."""
    shown = ", ".join(f'"{name}"' for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """A number with its noun: "1 row", "2,000 rows"."""
    return f"{count:,.12g} {noun if count == 1 else plural or noun + 's'}"


def no_such_column(
    wanted: Sequence[str], known: Sequence[str], kind: str = "columns"
) -> ClosefitError:
    near = get_close_matches(str(wanted[0]), known[:5000], n=1)
    hint = f' Did you mean "{near[0]}"?' if near else ""
    return ClosefitError(
        f"there is no column {listing(wanted)}.{hint} "
        f"The {kind} are {listing(known, 12) or 'none'}."
    )


def check_columns(wanted: Iterable[str], known: Sequence[str]) -> None:
    names = set(known)
    if unknown := [name for name in wanted if name not in names]:
        raise no_such_column(unknown, known)


def too_large_to_square() -> ClosefitError:
    return ClosefitError("the values are too large to square. Change their units.")


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal cannot obey them."""
    if text.isprintable():
        return text
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


@contextmanager
def refusing(message: str, *faults: type[BaseException]) -> Iterator[None]:
    """Turns these errors of a library into ours. `{}` in the message stands for their text."""
    try:
        yield
    except ClosefitError:
        raise
    except faults as error:
        raise ClosefitError(message.replace("{}", str(error).partition("\n")[0])) from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import into advice on installing it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'this needs {error.name}, which comes with the extra "{extra}". '
            f'In closefit\'s folder, run: pip install ".[{extra}]"'
        ) from None
