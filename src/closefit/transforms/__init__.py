"""Columns in, columns out: the steps between a user's rows and those that a method analyses."""

from .chain import Chain
from .steps import Steps, parse_steps
from .transform import Invertible, Scaling, Transform

__all__ = ["Chain", "Invertible", "Scaling", "Steps", "Transform", "parse_steps"]
