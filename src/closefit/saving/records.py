"""The versioned form of a result: a header of plain values, and the arrays that it names."""

import re
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, SupportsIndex

import numpy as np

from closefit.errors import ClosefitError
from .version_1 import CRUCIAL, EXTRAS, KINDS, LAWS

VERSION = 1
CLASSES: dict[str, type["Saved"]] = {}
"""By their kind, or else by their full name, as for a user's subclass."""

_TYPES, _EXTRAS = (
    {
        kind: {name: spec for names, spec in table.get(kind, {}).items() for name in names.split()}
        for kind in KINDS
    }
    for table in (KINDS, EXTRAS)
)
_SPEC = re.compile(r"(\w+)([\[({]?)([\w,*]*)")
_SCALARS: dict[str, Any] = {
    "text": str,
    "float": int | float,
    "count": int,
    "bool": int,
    "truth": object,
}
_DTYPES = {"float": np.float64, "count": np.integer, "bool": np.bool_}


class Saved:
    """A dataclass with a place in the format, as in `class Flat(Saved, kind="Flat")`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _kind: ClassVar[str] = ""
    _name: ClassVar[str]

    def __init_subclass__(cls, kind: str = "") -> None:
        cls._kind, cls._name = kind or cls._kind, kind or f"{cls.__module__}.{cls.__qualname__}"
        CLASSES[cls._name] = cls

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A pickle holds the versioned form, unless it has to name a class of the user's."""
        if self._name not in _TYPES:
            return super().__reduce_ex__(protocol)
        own = {k: v for k, v in vars(self).items() if k not in self.__dataclass_fields__}
        return restore, (*record(self), False), self._uncached(own) or None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(self._uncached(state))

    def _uncached(self, state: dict[str, Any]) -> dict[str, Any]:
        cached = (k for k in state if isinstance(getattr(type(self), k, None), cached_property))
        return {k: state[k] for k in state.keys() - cached}


def record(result: Saved) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays: dict[str, Any] = {}

    def packed(value: Any, key: str, label: bool = False) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, Saved) and (types := _TYPES.get(value._kind)):
            named = {
                f.name: packed(
                    getattr(value, f.name), f"{key}.{f.name}", "label" in types.get(f.name, "")
                )
                for f in fields(value)
            }
            notes = {"notes": own} if (own := named.pop("notes", None)) else {}
            given = {name: named.pop(name) for name in _EXTRAS[value._kind]}
            unset: dict[str, Any] = {
                f.name: [] if f.default == () else f.default for f in fields(value)
            }
            given = {name: item for name, item in given.items() if item not in (None, unset[name])}
            named |= {name: given.pop(name) for name in CRUCIAL if name in given}
            extras = {"extras": given} if given else {}
            subclass = {} if value._name == value._kind else {"class": value._name}
            return {"kind": value._kind, "fields": named} | subclass | notes | extras
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays[key] = value
            return {"array": key}
        if isinstance(value, Mapping):
            return {"mapping": {name: packed(v, f"{key}.{name}") for name, v in value.items()}}
        if isinstance(value, tuple):
            return [packed(item, f"{key}.{i}", label) for i, item in enumerate(value)]
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        if label or isinstance(value, str | int | float | None):
            return value
        raise ClosefitError(f"cannot save {key}: the format holds no {type(value).__name__}.")

    return {"format": "closefit", "version": VERSION, "result": packed(result, "result")}, arrays


def restore(header: Mapping[str, Any], arrays: Mapping[str, Any], check: bool = True) -> Any:
    """The reverse, which can check every shape and type. Pickles name this function."""
    sizes: dict[str, Any] = {}

    def unpacked(stored: Any) -> Any:
        match stored:
            case {"kind": kind, "fields": named}:
                values = {name: unpacked(item) for name, item in named.items()}
                if kind not in _TYPES:
                    raise ClosefitError(f"this release knows no saved {kind}. Upgrade closefit.")
                given = stored.get("extras", {})
                extras = {name: unpacked(given[name]) for name in _EXTRAS[kind] if name in given}
                if check:
                    _check(kind, values | extras, sizes)
                name = stored.get("class", kind)
                if name not in CLASSES and values.keys() - _TYPES[kind].keys():
                    raise ClosefitError(f"this was saved from the class {name}. Import it first.")
                if "notes" in stored:
                    values["notes"] = tuple(map(str, stored["notes"]))
                return CLASSES.get(name, CLASSES[kind])(**values, **extras)
            case {"array": key}:
                return arrays[key]
            case {"mapping": named}:
                return {name: unpacked(item) for name, item in named.items()}
            case {"float": text}:
                return float(text)
            case list():
                return tuple(map(unpacked, stored))
        return stored

    if not isinstance(result := unpacked(header["result"]), Saved):
        raise ValueError("it holds no result")
    return result


def _check(kind: str, values: dict[str, Any], sizes: dict[str, Any]) -> None:
    """Refuses fields that are not as the table says. Kernels trust them, and check no index."""
    extras = {name: spec for name, spec in _EXTRAS[kind].items() if name in values}
    for name, spec in (_TYPES[kind] | extras).items():
        if name not in values or not _conforms(value := values[name], spec, sizes):
            raise ValueError(f'"{name}" of its {kind} is missing, or has the wrong shape or type')
        if spec == "count" and len(name) == 1 and sizes.setdefault(name, value) != value:
            raise ValueError(f'"{name}" of its {kind} does not go with its arrays')
    if kind in LAWS and not LAWS[kind](SimpleNamespace(**sizes | values)):
        raise ValueError(f"the fields of its {kind} do not go together")


def _conforms(value: Any, spec: str, sizes: dict[str, Any]) -> bool:
    ((item, bracket, axes),) = _SPEC.findall(spec.replace(" ", ""))
    if value is None:
        return spec.endswith("?")
    if bracket == "[":
        array = np.asarray(value) if isinstance(value, float) else value
        typed = isinstance(array, np.ndarray) and np.issubdtype(array.dtype, _DTYPES[item])
        return typed and array.dtype.isnative and _has_shape(array.shape, axes, sizes)
    if bracket == "(":
        sized = isinstance(value, tuple) and _has_shape((len(value),), axes, sizes)
        return sized and (item == "label" or all(_conforms(v, item, sizes) for v in value))
    if bracket == "{":
        return isinstance(value, dict) and all(_conforms(v, item, sizes) for v in value.values())
    if item in _SCALARS:
        return isinstance(value, _SCALARS[item]) and (item != "count" or value >= 0)
    return isinstance(value, Saved) and value._kind == item


def _has_shape(shape: tuple[Any, ...], axes: str, sizes: dict[str, Any]) -> bool:
    """Whether the shape fits. A letter takes its size where it is first met."""
    letters = axes.split(",")
    if letters[-1] == "*":
        shape = (*shape[: len(letters) - 1], shape[len(letters) - 1 :])
    return len(shape) == len(letters) and all(
        letter == "_"
        or size == (int(letter) if letter.isdigit() else sizes.setdefault(letter, size))
        for letter, size in zip(letters, shape, strict=True)
    )
