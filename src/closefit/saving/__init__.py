"""Saved results. It finds their classes in a registry, and imports none."""

from . import pickles  # noqa: F401  Unpickling needs its modules in place.
