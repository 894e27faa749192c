"""The migration for pickles of 0.2.0, which name each class by the module that it had then."""

import sys
from types import ModuleType
from typing import Any, Self

from .records import CLASSES

_MOVED = """
    engine.batches engine.layer engine.lens methods.flat methods.flat.model methods.flat.zone
    methods.line methods.line.model methods.neural methods.neural.learner methods.neural.progress
    methods.pca.diagnosis methods.pca.gaps methods.pca.model methods.planes
    methods.planes.model methods.regression.model methods.relations.model
"""
_RELICS = "Batches", "_Aim", "Lens", "Products", "Filler"


class Relic(tuple[Any, ...]):
    """Stands in for a class that is no kind of result, and keeps its items or attributes."""

    def __new__(cls, *items: Any) -> Self:
        return super().__new__(cls, items)


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name not in CLASSES and name not in _RELICS:
            raise AttributeError(name)
        return CLASSES.get(name, Relic)


sys.modules.update({f"closefit.{path}": _Moved(f"closefit.{path}") for path in _MOVED.split()})
