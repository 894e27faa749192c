"""Fields of a result that cost more than the rest, and that most programs never read."""

from collections.abc import Callable
from typing import Any

import numpy as np

from closefit.types import T


class _Deferred:
    """A field that may hold a function, until any field of its group is read."""

    def __init__(self, name: str, group: tuple[str, ...]) -> None:
        self.name = name
        self.group = group

    def __set__(self, result: object, value: Any) -> None:
        vars(result)[self.name] = value

    def __get__(self, result: object, owner: type) -> Any:
        if result is None:
            return self
        stored = vars(result)
        for name in self.group:  # all at once, so that the matrix that they share is freed
            value = stored.get(name)  # which a pickle of 0.2.0 may lack
            if callable(value):
                value = value()
                _freeze(value)
                stored[name] = value
        return stored.get(self.name)


def deferring(*names: str) -> Callable[[type[T]], type[T]]:
    """Lets these fields of a dataclass be given as functions, which are called on first use."""

    def change(kind: type[T]) -> type[T]:
        for name in names:
            setattr(kind, name, _Deferred(name, names))
        return kind

    return change


def changed(result: T, **changes: Any) -> T:
    """`dataclasses.replace`, but deferred fields stay deferred."""
    kind: Any = type(result)
    stored = vars(result)
    copy: T = object.__new__(kind)  # `__init__` would take a tenth of the time of a small fit
    vars(copy).update({name: stored[name] for name in kind.__dataclass_fields__ if name in stored})
    vars(copy).update(changes)
    for value in changes.values():
        _freeze(value)
    return copy


def _freeze(value: object) -> None:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
