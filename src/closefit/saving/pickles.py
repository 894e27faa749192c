"""Opens pickles of 0.2.0, which name each class by the module that it was in then.

Importing this registers a stand-in for each such module, which finds classes by their kind.
"""

import sys
from types import ModuleType
from typing import Any, Self

from .records import CLASSES

_OLD_MODULES = """
    engine.batches engine.layer engine.lens methods.flat methods.flat.model methods.flat.zone
    methods.line methods.line.model methods.neural methods.neural.learner methods.neural.progress
    methods.pca.diagnosis methods.pca.gaps methods.pca.model methods.planes
    methods.planes.model methods.regression.model methods.relations.model
"""
_RELICS = "Batches", "_Aim", "Lens", "Products", "Filler"  # working state, and not results


class Relic(tuple[Any, ...]):
    """Stands in for a working class of 0.2.0, and keeps its pickled items or attributes."""

    def __new__(cls, *items: Any) -> Self:
        return super().__new__(cls, items)


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name in CLASSES:
            return CLASSES[name]
        if name in _RELICS:
            return Relic
        raise AttributeError(name)


for _path in _OLD_MODULES.split():
    sys.modules[f"closefit.{_path}"] = _OldModule(f"closefit.{_path}")
