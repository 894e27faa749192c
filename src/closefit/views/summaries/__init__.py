"""What each result says about itself, most wanted first."""

from closefit.views.summaries import (
    analysis,
    flat,
    neural,
    pca,
    planes,
    regression,
    relations,
    scatter,
)
from closefit.views.summaries.common import describe

__all__ = [
    "analysis",
    "describe",
    "flat",
    "neural",
    "pca",
    "planes",
    "regression",
    "relations",
    "scatter",
]
