"""What each result says about itself, most wanted first."""

from closefit.views.summaries import flat, neural, pca, regression, relations, scatter
from closefit.views.summaries.common import describe

__all__ = ["describe", "flat", "neural", "pca", "regression", "relations", "scatter"]
