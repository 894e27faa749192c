"""What each result says about itself, most wanted first."""

from closefit.views.summaries import flat, pca, scatter  # noqa: F401  They register themselves.
from closefit.views.summaries.common import describe

__all__ = ["describe"]
